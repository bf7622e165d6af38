import pickle

import pandas as pd
import pytest
import torch

from vsmask_core.errors import VSMaskError
from vsmask_core.method.settings import preset
from vsmask_core.speakers.base import SpeakerEncoder
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study.air.acoustics import DELAY_S, Scene, a_weighted_rms, loudspeaker
from vsmask_core.study.air.defences import NoisePlayback, PredictedPlayback, RoomAlone
from vsmask_core.study.air.emitter import Emitter, white_noise
from vsmask_core.study.air.rooms import load_rooms, split_rooms
from vsmask_core.study.air.training import Trainer
from vsmask_core.study.bench import Bench
from vsmask_core.study.corpus import demo_voices
from vsmask_core.study.experiments import over_the_air
from vsmask_core.study.experiments.over_the_air import AirFacts, playback_levels_db, victims
from vsmask_core.study.running.results import read_table
from vsmask_core.study.running.run import Run

TRAINING_ROOMS, TEST_ROOMS = split_rooms(load_rooms("", 0))


class Spectrum(SpeakerEncoder):
    """A voice is its long-term spectrum up to 4 kHz: quick, and within a loudspeaker's reach."""

    name = "spectrum"

    def forward(self, waveforms):
        power = torch.fft.rfft(waveforms.unfold(1, 128, 128) * torch.hann_window(128)).abs().square()
        levels = power.mean(1)[:, :32].log()
        return levels - levels.mean(1, keepdim=True)


def verdict(folder):
    return over_the_air.verdict(read_table(folder, "trials"))


def decibels(ratio):
    return 20 * float(ratio.log10())


@pytest.fixture(scope="module")
def recordings():
    corpus = demo_voices()
    return [clip.load() for clip in corpus.select("defender", corpus.speakers()[0])]


@pytest.fixture(scope="module")
def trainer():
    return Trainer([Spectrum()], TRAINING_ROOMS, 20)


@pytest.mark.parametrize("change_at", [3_200, 3_201, 3_359])
def test_the_emitter_answers_only_once_a_block_is_finished(change_at):
    torch.manual_seed(0)
    emitter, speech = Emitter(preset()).eval(), white_noise((1, 8_001), 1)
    changed = torch.cat([speech[:, :change_at], 9 * white_noise((1, 8_001 - change_at), 2)], 1)
    before, after = emitter(speech, 0), emitter(changed, 0)
    assert before.shape == speech.shape
    assert torch.equal(before[:, :3_360], after[:, :3_360])
    assert not torch.allclose(before[:, 3_360:3_520], after[:, 3_360:3_520])


def test_the_loudspeaker_is_late_and_passes_only_its_band():
    response = loudspeaker(torch.eye(1, 16_000)[0])
    assert int((response.abs() > 1e-5).nonzero()[0]) == DELAY_S * 16_000
    gains = torch.fft.rfft(response).abs()  # one bin a hertz
    for frequency_hz, expected_db in {500: -3, 1_000: 0, 2_000: 0, 3_000: -3}.items():
        assert decibels(gains[frequency_hz]) == pytest.approx(expected_db, abs=0.1)
    assert decibels(gains[:250].max()) < -24 and decibels(gains[6_000:].max()) < -24


@pytest.mark.parametrize(("frequency_hz", "standard_db"), [(100, -19.1), (1_000, 0.0), (4_000, 1.0)])
def test_a_weighting_follows_the_standard(frequency_hz, standard_db):
    tone = 2**0.5 * torch.sin(2 * torch.pi * frequency_hz * torch.arange(16_000) / 16_000)
    assert decibels(a_weighted_rms(tone)) == pytest.approx(standard_db, abs=0.1)


@pytest.mark.parametrize("level_db", [-20, -2.5])
def test_both_sounds_add_to_the_same_room_at_the_level_asked(recordings, trainer, level_db):
    clip = 0.1 * recordings[0]
    voice = RoomAlone(TEST_ROOMS).protect(clip, 3)
    for defence in (NoisePlayback(TEST_ROOMS, level_db), PredictedPlayback(TEST_ROOMS, level_db, trainer)):
        playback = defence.prepare(recordings, 0)(clip, 3) - voice
        assert decibels(a_weighted_rms(playback) / a_weighted_rms(voice)) == pytest.approx(level_db, abs=0.01)
        assert playback[: round(DELAY_S * 16_000)].abs().max() < 1e-5


def test_a_loud_recording_is_not_clipped_and_silence_stays_finite(recordings):
    assert NoisePlayback(TEST_ROOMS, 30).protect(recordings[0], 0).abs().max() < 1
    assert not NoisePlayback(TEST_ROOMS, 0).protect(torch.zeros(100), 0).any()


def test_a_scene_is_two_positions_in_one_room():
    names = {id(response): name for name, response in TEST_ROOMS.items()}
    scenes = [Scene.draw(TEST_ROOMS, seed) for seed in range(12)]
    pairs = [(names[id(scene.from_talker)], names[id(scene.from_loudspeaker)]) for scene in scenes]
    assert all(talker != speaker and talker[:-1] == speaker[:-1] for talker, speaker in pairs)
    assert len({talker[:-1] for talker, _ in pairs}) == 2


def test_fitting_beats_white_noise_in_rooms_that_it_never_met(recordings, trainer):
    clip, encoder = recordings[0], trainer.encoders[0]
    own = encoder.enrol(recordings)
    noise, predicted = (
        encoder.embed(defence.prepare(recordings, 0)(clip, seed) for seed in range(4)) @ own
        for defence in (NoisePlayback(TEST_ROOMS, -10), PredictedPlayback(TEST_ROOMS, -10, trainer))
    )
    assert predicted.mean() < noise.mean() - 0.03


def test_a_fit_is_kept_until_an_input_changes(recordings, monkeypatch):
    fits, encoders = [], [load_encoder("demo_judge")]
    monkeypatch.setattr(Trainer, "_fit", lambda self, *_: fits.append(1) or Emitter(self.settings))
    for _ in range(2):
        Trainer(encoders, TRAINING_ROOMS, 1).emitter(recordings, 0)
    assert len(fits) == 1
    Trainer(encoders, split_rooms(load_rooms("", 1))[0], 1).emitter(recordings, 0)
    Trainer(encoders, TRAINING_ROOMS, 2).emitter(recordings, 0)
    Trainer(encoders, TRAINING_ROOMS, 1).emitter(recordings[1:], 0)
    Trainer(encoders, TRAINING_ROOMS, 1).emitter(recordings, 1)
    assert len(fits) == 5
    uncached = Trainer([Spectrum()], TRAINING_ROOMS, 1)
    for level_db in (-10, 0):
        PredictedPlayback(TEST_ROOMS, level_db, uncached).prepare(recordings, 0)
    assert len(fits) == 6


def test_a_worker_fits_the_same_emitter(recordings):
    here = PredictedPlayback(TEST_ROOMS, 0, Trainer([load_encoder("demo_judge")], TRAINING_ROOMS, 1))
    there = pickle.loads(pickle.dumps(here))
    fitted = there.trainer._fit(recordings, {"decoy": recordings[0].flip(0)}, 0).state_dict()
    again = here.trainer._fit(recordings, {"decoy": recordings[0].flip(0)}, 0).state_dict()
    assert all(torch.equal(fitted[name], again[name]) for name in fitted)


def test_bad_input_is_refused(trainer):
    with pytest.raises(VSMaskError, match="trains in simulated_booth"):
        PredictedPlayback({"simulated_booth_9": torch.ones(1)}, 0, trainer)
    for level_db in (float("nan"), 200, "loud"):
        with pytest.raises(VSMaskError, match="playback level"):
            NoisePlayback(TEST_ROOMS, level_db)
    with pytest.raises(VSMaskError, match="list of numbers"):
        playback_levels_db(-10, "demo", False)
    with pytest.raises(VSMaskError, match="encoders"):
        Trainer([], TRAINING_ROOMS)


def test_the_grid_is_a_subset_unless_lifted_and_always_holds_the_papers_level():
    assert victims(0, 0, "vctk", False) == (4, 3)
    assert victims(2, 9, "vctk", False) == (2, 3)
    assert victims(0, 9, "vctk", True) == (0, 9)
    assert playback_levels_db([5, -15], "vctk", False) == [-15, -10, 5]


def test_the_verdict_reads_the_predicted_sound_at_the_papers_level(tmp_path):
    bench = Bench(demo_voices(), load_encoder("demo_judge"), speakers=2, clips=1)
    alone, scores = bench.trials(None, RoomAlone(TEST_ROOMS)), bench.quality(RoomAlone(TEST_ROOMS))
    run, floor = Run("over_the_air", str(tmp_path)), alone.assign(genuine=False)

    def save(accepted):
        rows = [alone.assign(method=method, accepted=passes) for method, passes in accepted.items()]
        run.save_table("trials", pd.concat([*rows, floor]))
        run.save_table("quality", pd.concat(scores.assign(method=method) for method in accepted))

    controls = {"raw_room": True, "noise_air_-10db": True, "vsmask_air_0db": False}
    save(controls)
    assert verdict(tmp_path) == "Not simulated at -10 dB, which stands for 50 dBA."
    save(controls | {"vsmask_air_-10db": [True, False]})
    assert "1/2 clones pass" in verdict(tmp_path)
    save(controls | {"vsmask_air_-10db": False})
    assert "Simulated: 0/2 clones pass (0% to 84%)" in verdict(tmp_path)
    assert "2/2 with the room" in verdict(tmp_path)

    run.bench("demo", "", "", 2, 1)
    facts = dict.fromkeys(AirFacts.__annotations__, "") | {"pass_band_hz": [1, 2], "delay_s": 0}
    run.record(**facts)
    blocks = list(over_the_air.section(over_the_air.EXPERIMENT.results(tmp_path)))
    table = next(b[1] for b in blocks if isinstance(b[1], pd.DataFrame)).set_index("condition")
    assert table.loc["vsmask_air_-10db", ["playback (assumed)", "paper: accepted"]].tolist() == [
        "-10 dB (50 dBA)",
        "none",
    ]
    assert table.index[-1] == "another speaker" and table["STOI"].iloc[-1] == ""
