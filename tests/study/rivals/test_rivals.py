import pandas as pd
import pytest
import torch

from vsmask_core.cloners.compact.pitch import pitch_contour
from vsmask_core.errors import VSMaskError
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study import Bench, Run, look_ahead_ms, method_words
from vsmask_core.study.corpus import demo_voices
from vsmask_core.study.experiments import rivals as experiment
from vsmask_core.study.experiments.informed import ATTACKED, UNATTACKED
from vsmask_core.study.rivals import RIVALS, Enkidu, Formant, LiveMask, ShiftBack
from vsmask_core.study.rivals.enkidu import HOP_SAMPLES, PATCH_FRAMES
from vsmask_core.study.rivals.livemask import FFT_SAMPLES


@pytest.fixture(scope="module")
def bench():
    return Bench(demo_voices(), load_encoder("surrogate_resnet"), speakers=1, clips=2)


def tone(hz):
    return 0.1 * torch.sin(2 * torch.pi * hz * torch.arange(32_000) / 16_000)


@pytest.mark.parametrize("kind", [LiveMask, Enkidu])
def test_a_fitted_rival_learns_and_looks_ahead_by_one_frame_at_most(bench, kind):
    unfitted, fitted = (bench.trials(None, kind(steps=steps)) for steps in (1, 25))
    assert fitted["score"].mean() < unfitted["score"].mean() - 0.05
    assert fitted["white_box"].all()
    protection = bench.protection(bench.speakers[0], kind(steps=25))
    assert 0 < look_ahead_ms(protection, bench.clips[0].load()) <= 64


def test_livemask_silences_the_frequencies_that_carry_most():
    rival, speech = LiveMask(log_mel=False), tone(1_000) + 0.01 * tone(3_000)
    silenced = rival.silenced_bins(speech)
    assert len(silenced) == 16 and int(silenced[0]) == round(1_000 * FFT_SAMPLES / 16_000)
    left = rival.apply(speech, silenced=silenced[:8], response=torch.ones(1))[4_000:-4_000]
    assert (left - 0.01 * tone(3_000)[4_000:-4_000]).std() < 0.02 * speech.std()


def test_enkidus_patch_repeats_and_follows_the_speakers_level(bench):
    rival, recordings = Enkidu(steps=1, wiener=False), bench.recordings(bench.speakers[0])
    loud, quiet = (rival.fit([gain * clip for clip in recordings], 0) for gain in (1, 0.25))
    torch.testing.assert_close(loud["patch"], 4 * quiet["patch"], atol=1e-3, rtol=1e-3)
    period = PATCH_FRAMES * HOP_SAMPLES
    repeats = rival.apply(torch.zeros(4 * period), **loud).view(4, -1)
    assert repeats[1].std() > 1e-3
    torch.testing.assert_close(repeats[1], repeats[2])


def test_the_voice_changer_keeps_the_pitch_and_is_undone_by_shifting_back(bench):
    changer, clip = Formant(1.25), bench.clips[0].load()
    changed = changer.protect(clip, 0)
    assert torch.equal(changed, changer.protect(clip, 0)) and len(changed) == len(clip)
    before, after = (pitch_contour(audio)[0].median() for audio in (clip, changed))
    assert abs(after - before) < 0.1
    raw, plain, back = (
        bench.score(a, bench.speakers[0]) for a in (clip, changed, ShiftBack(changer)(changed))
    )
    assert plain < raw - 0.2 and back > (plain + raw) / 2


@pytest.mark.parametrize("samples", [1, 700, 16_001])
def test_the_voice_changer_takes_silence_of_any_length(samples):
    assert torch.equal(Formant().protect(torch.zeros(samples), 0), torch.zeros(samples))


@pytest.mark.parametrize("kind", RIVALS)
def test_the_default_strength_is_the_middle_of_the_curve(kind):
    assert kind().strength == kind.strengths[1]
    assert method_words(kind.at(2).name) == f"{kind.label}, strength 2"


def test_every_defence_meets_the_informed_attacks_and_the_changer_one_more(bench, tmp_path):
    run = Run("rivals", str(tmp_path))
    plan = experiment.Plan(run, bench, "adain_vc", "enkidu, formant", True, 0)
    met = {defence.name: {attack.name for attack in plan.attacks_on(defence)} for defence in plan.defences}
    assert len(met) == 10
    for name, attacks in met.items():
        extra = {"shift_back"} if name.startswith("formant") else set()
        assert attacks == {"none", "reequalise", "refit", "purifier_pretrained"} | extra
    with pytest.raises(VSMaskError, match="no rival 'enkido'"):
        experiment.Plan(run, bench, "adain_vc", "enkido", True, 0)


def test_a_rival_that_protects_as_well_and_sounds_better_is_named():
    columns = [UNATTACKED, ATTACKED, "stoi", "distillmos"]
    rows = pd.DataFrame(
        [[0.2, 0.3, 0.8, 3.0], [0.2, 0.9, 0.9, 2.0]], ["vsmask_live", "formant_at_2"], columns
    )
    won = ["*Voice changer, strength 2* beats *VSMask Live*" in line for line in experiment.wins(rows)]
    assert won == [True, False, False, False]
