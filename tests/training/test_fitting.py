from dataclasses import replace

import pytest
import soundfile
import torch
from torch.nn import functional as F

import vsmask_core as vsmask
from vsmask_core.errors import VSMaskError
from vsmask_core.method.settings import OPPOSITE, preset
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study.corpus import demo_voices, librispeech
from vsmask_core.study.defences import protection_by
from vsmask_core.training import check as checking
from vsmask_core.training.audibility import Audibility, power_spectra
from vsmask_core.training.check import (
    JUDGE,
    JUDGE_THRESHOLD,
    PIECE_SAMPLES,
    Check,
    check_profile,
    fit_checked,
    hold_out,
)
from vsmask_core.training.decoys import decoy_voices
from vsmask_core.training.fitting import fit_profile, join_speech, surrogates
from vsmask_core.training.loss import at_speed
from vsmask_core.training.objective import Objective

PASSED = Check(4, 4, 0, 0.8, -0.05, 0.33, False, refit_score=0.05)


def clips(speaker, role="defender"):
    return [clip.load() for clip in demo_voices().select(role, speaker)]


@pytest.fixture(scope="module")
def encoder():
    return load_encoder("surrogate_ecapa")


def fit(encoder, settings, seed=0):
    return fit_profile(clips("heart"), {encoder.name: encoder}, decoy_voices(), settings, seed=seed)


def test_the_objective_is_the_papers_loss_with_the_farthest_decoy():
    own, near, far = torch.tensor([[1.0, 0.0], [0.8, 0.6], [-0.6, 0.8]])
    objective = Objective([lambda audio: audio[:, :2]], own, {"near": near, "far": far}, push_weight=0.5)
    assert objective.decoy_name == "far"
    expected = ((near - far).square().sum() - 0.5 * (near - own).square().sum()) / 1.5
    assert objective(3 * near[None]) == pytest.approx(float(expected), abs=1e-5)


def test_audibility_grows_with_the_damage():
    speech = clips("heart", "test")[0][None]
    noise = speech.std() * torch.randn(speech.shape, generator=torch.Generator().manual_seed(0))
    none, slight, heavy = (
        Audibility(speech.device)(power_spectra(torch.stack([speech, speech + share * noise])))
        for share in (0, 0.1, 1)
    )
    assert none == pytest.approx(0, abs=0.01)
    assert none < slight < heavy


@pytest.mark.parametrize(("name", "drop"), [("live", 0.3), ("paper", 0.1)])
def test_fitting_moves_unseen_speech_away_from_the_speaker(encoder, name, drop):
    own, tests = encoder.enrol(clips("heart", "enrol")), clips("heart", "test")
    protect = protection_by(fit(encoder, preset(name, steps=80)))
    before, after = (encoder.embed(audio) @ own for audio in (tests, [protect(clip, 0) for clip in tests]))
    assert after.mean() < before.mean() - drop


def test_the_header_alone_protects_clips_too_short_for_the_predictor(encoder):
    own, starts = encoder.enrol(clips("heart", "enrol")), [clip[:24_000] for clip in clips("heart", "test")]
    unfitted, fitted = (protection_by(fit(encoder, preset("paper", width=2, steps=n))) for n in (1, 60))
    before, after = (
        encoder.embed(protect(clip, 0) for clip in starts) @ own for protect in (unfitted, fitted)
    )
    assert after.mean() < before.mean() - 0.1


def test_a_seed_repeats_a_fit_and_no_seed_does_not(encoder):
    weights = []
    for seed in (1, 1, None, None):
        torch.manual_seed(0)
        weights.append(fit(encoder, preset(steps=3), seed).header.logits)
    assert torch.equal(weights[0], weights[1])
    assert not torch.equal(weights[2], weights[3])


def test_pauses_and_level_do_not_count_as_speech():
    clip = clips("heart")[0]
    padded = 0.05 * torch.cat([torch.zeros(160_000), clip, torch.zeros(160_000)])
    assert len(join_speech([padded, torch.zeros(50_000), torch.zeros(3)])) == pytest.approx(
        len(join_speech([clip])), abs=8_000
    )


def test_five_lines_lead_from_recordings_to_a_protected_file(tmp_path):
    recordings = [clip.path for clip in demo_voices().select("defender", "george")]
    talk = demo_voices().select("test", "george")[0]
    profile = vsmask.fit(recordings, seed=0)
    profile.save(tmp_path / "me.vsmask")
    vsmask.protect(talk.path, tmp_path / "out.wav", tmp_path / "me.vsmask")

    check = Check(**vsmask.Profile.load(tmp_path / "me.vsmask").record["check"])
    assert (check.verdict, check.raw_accepted) == ("protected", check.pieces)
    assert check.protected_score < check.raw_score - 0.2
    assert check.refit_score < JUDGE_THRESHOLD
    protected = torch.from_numpy(soundfile.read(tmp_path / "out.wav", dtype="float32")[0])
    before, after = load_encoder(JUDGE).embed([talk.load(), protected])
    assert before @ after < 0.7


def test_a_profile_that_does_not_protect_is_never_a_success(tmp_path, caplog):
    recordings = [clip.path for clip in demo_voices().select("defender", "emma")]
    with pytest.warns(UserWarning, match="Check: failed"):
        profile = vsmask.fit(recordings, steps=2, strength_db=0.5)
    with pytest.raises(VSMaskError, match="does not protect"):
        vsmask.protect(recordings[0], tmp_path / "out.wav", profile)
    assert not (tmp_path / "out.wav").exists()
    with pytest.raises(VSMaskError, match="does not protect"):
        vsmask.Protector(profile, 16_000)
    vsmask.protect(recordings[0], tmp_path / "out.wav", profile, allow_failed=True)
    assert "Check: failed" in caplog.text


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({}, "protected"),
        ({"protected_accepted": 1}, "failed"),
        ({"protected_score": 0.2}, "failed"),
        ({"protected_score": -0.5}, "failed"),
        ({"refit_score": 0.3}, "failed"),
        ({"refit_score": 0.3, "several_voices": True}, "failed"),
        ({"raw_accepted": 2}, "inconclusive"),
        ({"raw_accepted": 2, "protected_score": 0.2}, "inconclusive"),
        ({"several_voices": True}, "inconclusive"),
    ],
)
def test_verdicts(changes, verdict):
    assert replace(PASSED, **changes).verdict == verdict


@pytest.mark.parametrize(
    ("refit_scores", "prices", "kept"),
    [([0.1], [0.03], 0), ([0.3, 0.1], [0.03, 0.021], 1), ([0.4, 0.2, 0.3], [0.03, 0.021, 0.0147], 1)],
)
def test_a_fit_spends_quality_until_its_check_passes_and_no_more(monkeypatch, refit_scores, prices, kept):
    fits, scores = [], iter(refit_scores)

    def unfitted(clips, encoders, decoys, settings, seed, **_):
        fits.append((vsmask.Profile(settings), seed))
        return fits[-1][0]

    monkeypatch.setattr(checking, "fit_profile", unfitted)
    monkeypatch.setattr(checking, "check_profile", lambda *_: replace(PASSED, refit_score=next(scores)))
    profile = fit_checked(torch.zeros(9 * PIECE_SAMPLES), {}, preset(), seed=0)
    assert [each.settings.quality_weight for each, _ in fits] == pytest.approx(prices)
    assert len({seed for _, seed in fits}) == profile.record["rounds"] == len(prices)
    assert profile is fits[kept][0]
    assert (profile.record["verdict"]["outcome"] == "failed") == (min(refit_scores) > 0.18)
    assert "default settings" not in profile.record["verdict"]["summary"]


def test_a_voice_driven_to_its_opposite_comes_back_and_fails_the_check(monkeypatch):
    monkeypatch.setattr(checking, "OVERSHOOT_SCORE", -1)  # or the check would not need the refit
    settings = preset("live", **OPPOSITE, steps=80)
    check = Check(**fit_checked(join_speech(clips("heart")), surrogates(), settings, seed=0).record["check"])
    assert check.protected_score < 0 and check.refit_score > JUDGE_THRESHOLD
    assert "gives your voice back" in check.summary and "default settings" in check.summary


def test_a_weak_profile_that_fools_only_the_judge_fails(real_speech):
    recordings = [clip.path for clip in librispeech(real_speech).select("development", "61")[:25]]
    with pytest.warns(UserWarning, match="Check: failed"), torch.no_grad():
        check = vsmask.fit(recordings, strength_db=4.5, steps=80, seed=0).record["check"]
    assert check["protected_score"] < JUDGE_THRESHOLD


@pytest.mark.parametrize("speakers", [["heart"], ["george"], ["heart", "michael"], ["george", "emma"]])
def test_several_voices_are_noticed(make_profile, speakers):
    speech = join_speech(clip for speaker in speakers for clip in clips(speaker))
    check = check_profile(make_profile(), load_encoder(JUDGE), *hold_out(speech), seed=0)
    assert check.several_voices == (len(speakers) > 1)


@pytest.mark.parametrize("pieces", [6, 7.5, 20, 100])
def test_held_out_speech_is_not_fitted_on(pieces):
    speech = torch.arange(int(pieces * PIECE_SAMPLES))
    fitted, held_out = hold_out(speech)
    assert torch.equal(torch.cat([fitted, held_out.flatten()]).sort().values, speech)


def test_too_little_speech_and_a_judge_in_the_loss_are_refused():
    paths = [clip.path for clip in demo_voices().select("defender", "emma")]
    with pytest.raises(VSMaskError, match="Give at least 18 s"):
        vsmask.fit(paths[0])
    with pytest.raises(VSMaskError, match="cannot be in the loss"):
        vsmask.fit(paths, against=JUDGE)


def test_the_checks_threshold_admits_one_impostor_in_a_hundred(real_speech):
    corpus, judge = librispeech(real_speech), load_encoder(JUDGE)
    voices = []
    for speaker in corpus.speakers("development"):
        speech = join_speech(clip.load() for clip in corpus.select("development", speaker)[:25])
        voices.append(judge.embed(speech.unfold(0, PIECE_SAMPLES, PIECE_SAMPLES)[:30]))
    enrolments = F.normalize(torch.stack([pieces.mean(0) for pieces in voices]))
    impostor = torch.cat([(v @ enrolments.roll(-i, 0)[1:].T).flatten() for i, v in enumerate(voices)])
    assert impostor.quantile(0.99) == pytest.approx(JUDGE_THRESHOLD, abs=0.01)


def test_a_change_of_speed_moves_the_pitch_and_keeps_the_level():
    tone = torch.sin(2 * torch.pi * 200 * torch.arange(32_000) / 16_000)
    faster = at_speed(tone, 1.25)
    assert len(faster) == 25_600
    assert int(torch.fft.rfft(faster).abs().argmax()) * 16_000 / len(faster) == 250
    assert float(faster.std() / tone.std()) == pytest.approx(1, rel=0.01)


def test_a_fixed_equaliser_moves_the_colour_surrogate_more():
    encoders = [load_encoder(name) for name in ("surrogate_frames", "surrogate_colour")]
    power = encoders[0].mel_power(clips("heart", "test")[0])
    pair = torch.stack([power, power * torch.linspace(0, 30, len(power)).sin().exp()[:, None]])
    deaf, keen = (F.cosine_similarity(*encoder.embed_mel_power(pair), 0) for encoder in encoders)
    assert keen < deaf - 0.1
