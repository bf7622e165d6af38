"""Attackers who have more than one clip: what they are given, what they never see, and that they learn."""

import pickle

import pandas as pd
import pytest
import torch

from vsmask_core.cloners.base import Cloner
from vsmask_core.cloners.registry import load_cloner
from vsmask_core.errors import VSMaskError
from vsmask_core.listening.panel.lab import vsmask_defence
from vsmask_core.media.audio import as_pcm16
from vsmask_core.method.bands import BAND_COUNT
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study.attacks import gathering, purifier, refitting, trained
from vsmask_core.study.attacks.damage import attacked_quality
from vsmask_core.study.attacks.registry import load_attack
from vsmask_core.study.attacks.remembering import Remembered
from vsmask_core.study.bench import Bench
from vsmask_core.study.corpus import demo_voices
from vsmask_core.study.defences import Defence, Noise, Raw
from vsmask_core.study.defences.filtering import equalised
from vsmask_core.study.experiments.attacks import control_verdicts
from vsmask_core.study.experiments.informed import worst_cases
from vsmask_core.study.measures.naturalness import natural_quality
from vsmask_core.training.refit import SHORT_REFIT

RATE_HZ = 16_000
CORPUS = demo_voices()


class Repeating(Defence):
    """Like `periodic`, but each speaker's pattern is drawn and not fitted."""

    name = "repeating"

    def prepare(self, recordings, seed):
        knots = torch.randn(1, 1, 55, 20, generator=torch.Generator().manual_seed(seed))
        gains_db = 9 * torch.nn.functional.interpolate(knots, (165, BAND_COUNT), mode="bilinear")[0, 0].tanh()
        return lambda clip, _: equalised(clip[None], gains_db)[0]


class Parrot(Cloner):
    name = "parrot"

    def clone(self, reference, source, text):
        return reference


@pytest.fixture(scope="module")
def bench():
    return Bench(CORPUS, load_encoder("demo_judge"), clips=3)


def reference(bench, defence, attack):
    return next(iter(bench.clones(None, defence, attack)))


def test_the_pool_is_the_victims_protected_test_clips_up_to_its_length(bench, monkeypatch):
    clips, noise = CORPUS.select("test", bench.speakers[0]), Noise()
    everything = torch.cat([bench.protected(clip, noise) for clip in clips])
    assert torch.equal(reference(bench, noise, load_attack("pooled_minute")), everything)
    monkeypatch.setattr(gathering, "POOL_S", 12)
    assert torch.equal(reference(bench, noise, load_attack("pooled_minute")), everything[: 12 * RATE_HZ])


def test_the_clean_speech_is_three_seconds_of_a_defender_clip(bench):
    clip, noise = bench.clips[0], Noise()
    mixed = reference(bench, noise, load_attack("mixed_clean"))
    protected, clean = mixed[: -3 * RATE_HZ], mixed[-3 * RATE_HZ :]
    assert torch.equal(protected, bench.protected(clip, noise))
    assert any(torch.equal(clean, own[: len(clean)]) for own in bench.recordings(clip.speaker))


def test_the_best_clip_is_each_victims_highest_score_and_the_name_counts_the_clips(bench):
    two = bench.subset(2)
    best, every = gathering.best_of_trials(two, Parrot(), Raw()), two.trials(Parrot()).query("genuine")
    assert best.set_index("speaker")["score"].to_dict() == every.groupby("speaker")["score"].max().to_dict()
    assert set(best["attack"]) == {"best_of_3"}
    assert set(gathering.best_of_trials(two, Parrot(), Raw(), 2)["attack"]) == {"best_of_2"}


@pytest.mark.parametrize("speakers", [1, 3])
def test_no_victim_is_attacked_by_a_network_that_heard_them(bench, monkeypatch, tmp_path, speakers):
    monkeypatch.setenv("VSMASK_CACHE", str(tmp_path))
    voices = {speaker: torch.cat(bench.recordings(speaker)) for speaker in bench.speakers}

    def note_who_was_heard(encoder, pairs, steps, random):
        heard = torch.nn.Module()
        for raw, _ in pairs:
            heard.register_buffer(next(s for s, voice in voices.items() if torch.equal(voice, raw)), raw[:1])
        return heard

    monkeypatch.setattr(purifier, "train_purifier", note_who_was_heard)
    victims = bench.subset(speakers)
    weights = trained.Purifier(victims, Noise()).weights
    assert list(weights) == victims.speakers
    assert all(heard and victim not in heard for victim, heard in weights.items())


def test_the_purifier_undoes_a_repeating_pattern_that_it_never_met(bench):
    defence, clip = Repeating(), bench.clips[0]
    attack = pickle.loads(pickle.dumps(trained.Purifier(bench, defence, 60, [clip.speaker])))
    raw_db = purifier.levels_db(clip.load())

    def error_db(audio):
        errors_db = (purifier.levels_db(audio) - raw_db)[raw_db > raw_db.max() - 50]
        return errors_db.abs().mean()

    assert error_db(reference(bench, defence, attack)) < 0.85 * error_db(bench.protected(clip, defence))
    assert torch.equal(attack.aimed_at(bench, clip, defence)(torch.zeros(100)), torch.zeros(100))
    with pytest.raises(VSMaskError, match="not trained for"):
        attack.aimed_at(bench, bench.clips[-1], defence)


def test_folding_finds_the_period_and_leaves_out_the_frame_itself():
    torch.manual_seed(0)
    pattern = torch.randn(1, BAND_COUNT, 165).repeat(1, 1, 4)
    noise = 2 * torch.randn_like(pattern)
    periods = purifier.period_frames(pattern + noise)
    assert periods.tolist() == [165]
    elsewhere = purifier.folded(pattern + noise, torch.ones(1, 1, 660), periods)
    assert (elsewhere * pattern).mean() > 0.8
    assert abs((elsewhere * noise).mean()) < 0.1


def test_a_guess_is_averaged_over_periods_only_if_it_repeats():
    torch.manual_seed(0)
    pattern, weights = torch.randn(1, BAND_COUNT, 165).repeat(1, 1, 4), torch.ones(1, 1, 660)
    noise = torch.randn_like(pattern)
    assert (purifier.repeating_part(pattern + noise, weights) - pattern).std() < 0.6 * noise.std()
    assert (purifier.repeating_part(noise, weights) - noise).std() < 0.05 * noise.std()


def test_weights_are_kept_and_never_served_for_another_defence_or_length(bench, monkeypatch, tmp_path):
    monkeypatch.setenv("VSMASK_CACHE", str(tmp_path))
    trainings, one = [], bench.subset(1)
    monkeypatch.setattr(
        purifier, "train_purifier", lambda *given: trainings.append(given) or torch.nn.Module()
    )
    for snr_db, steps, expected in ((10, 5, 1), (10, 5, 1), (11, 5, 2), (10, 6, 3)):
        trained.Purifier(one, Noise(snr_db), steps)
        assert len(trainings) == expected
    with pytest.raises(VSMaskError, match="1 or more"):
        trained.Purifier(one, Noise(), -1)


def test_a_tuned_encoder_hears_through_a_shared_filter_and_the_original_is_untouched(bench):
    cloner, shared, clip = load_cloner("adain_vc"), trained.SharedFilter(), bench.clips[0]
    filtered = bench.protected(clip, shared)
    clean, before = cloner.encoder.embed([clip.load(), filtered])
    attack = trained.AdversarialTraining(bench, cloner, shared, 25, [clip.speaker])
    after = attack.tuned_for(clip.speaker).encoder.embed([filtered])[0]
    assert (after - clean).norm() < 0.9 * (before - clean).norm()
    assert torch.equal(cloner.encoder.embed([filtered])[0], before)
    one = bench.subset(1, 1)
    (row,) = attack.trials(one, shared).itertuples()
    assert (row.attack, row.cloner) == ("adversarial_training", "adain_vc")
    assert row.score != one.trials(cloner, shared)["score"].item()
    with pytest.raises(VSMaskError, match="no speaker encoder"):
        trained.AdversarialTraining(bench, Parrot(), shared)


def test_a_remembered_attack_follows_its_seed_and_settings():
    speech = as_pcm16(CORPUS.select("test")[0].load()[:RATE_HZ])
    for name, seed in (("lpc_10", 0), ("lpc_10", 1), ("lpc_10", 0), ("down_up_8k", 0), ("down_up_24k", 0)):
        outputs = []
        for attack in (load_attack(name), Remembered(load_attack(name))):
            outputs.append(attack.apply(speech, seed))
        assert torch.equal(*outputs)


@pytest.mark.parametrize(
    ("protected", "purified", "outcome"),
    [(0.2, 0.5, "passed"), (0.2, 0.3, "failed"), (0.6, 0.6, "inconclusive")],
)
def test_a_control_is_judged_on_the_clips_that_it_ran_on(protected, purified, outcome):
    rows = [
        ("a", "raw", "none", 0.6),
        ("b", "raw", "none", 0.99),
        ("a", "periodic", "none", protected),
        ("a", "periodic", "purifier", purified),
    ]
    trials = pd.DataFrame(rows, columns=["clip", "method", "attack", "score"])
    no_quality = pd.DataFrame(columns=["method"])
    (verdict,) = control_verdicts(trials.assign(cloner="c", genuine=True, accepted=False), no_quality)
    assert f"**{outcome}**" in verdict
    assert "0.600 for raw" in verdict


@pytest.mark.parametrize(("snr_db", "outcome"), [(5, "passed"), (60, "failed")])
def test_the_denoisers_control_is_measured_on_the_signal(bench, snr_db, outcome):
    one, attacks = bench.subset(1, 1), [load_attack(name) for name in ("none", "denoiser")]
    quality = pd.concat(attacked_quality(one, Noise(snr_db), attack) for attack in attacks)
    assert quality["snr_db"].iloc[0] == pytest.approx(snr_db, abs=0.5)
    (verdict,) = control_verdicts(one.trials(None, Noise(snr_db), attacks[1]), quality)
    assert f"**{outcome}**" in verdict


def test_a_refit_hears_only_protected_speech_and_each_round_hears_the_last(bench, monkeypatch, tmp_path):
    monkeypatch.setenv("VSMASK_CACHE", str(tmp_path))
    heard, real_refit, noise = [], refitting.refit, Noise()

    def noted(overheard, *rest):
        heard.append(overheard)
        return real_refit(overheard, *rest)

    monkeypatch.setattr(refitting, "refit", noted)
    one, attack = bench.subset(1), refitting.Refit([SHORT_REFIT] * 2).shortened(1)
    references, first = list(one.clones(None, noise, attack)), one.protected(one.clips[0], noise)
    assert len(references) == 3 and len(heard) == 2
    assert torch.equal(heard[0][: len(first)], first)
    assert len(heard[0]) == len(heard[1]) <= 60 * RATE_HZ and not torch.allclose(*heard, atol=1e-3)
    assert not torch.allclose(references[0], first, atol=1e-3)
    reference(one, Noise(20), attack)
    assert len(heard) == 4
    pooled = reference(one, noise, refitting.PooledRefit(attack))
    assert len(pooled) == len(reference(one, noise, load_attack("pooled_minute")))
    torch.testing.assert_close(pooled[: len(first)], references[0], atol=1e-4, rtol=0)


def test_the_shipped_purifier_undoes_part_of_a_default_filter_and_spares_raw_speech(bench):
    defence, clip, attack = vsmask_defence("live"), bench.clips[0], load_attack("purifier_pretrained")
    raw_db = purifier.levels_db(clip.load())

    def error_db(audio):
        return (purifier.levels_db(audio) - raw_db)[raw_db > raw_db.max() - 50].std()

    protected = bench.protected(clip, defence)
    assert error_db(attack(clip.load())) < error_db(attack(protected)) < 0.8 * error_db(protected)


def test_a_defences_worst_case_is_over_attacks_and_cloners_that_need_no_secret():
    rows = [
        ("none", "a", 0.1, False),
        ("none", "b", 0.2, False),
        ("refit", "a", 0.4, True),
        ("mp3", "b", 0.3, False),
        ("inversion", "a", 0.9, True),
        ("mixed_clean", "a", 0.9, True),
    ]
    trials = pd.DataFrame(rows, columns=["attack", "cloner", "score", "accepted"])
    worst = worst_cases(trials.assign(method="vsmask_live", genuine=True))
    assert worst[["attack", "cloner"]].to_numpy().tolist() == [["none", "b"], ["refit", "a"]]


def test_noise_lowers_naturalness(bench):
    raw, noisy = (
        natural_quality(bench.subset(1, 1), each)["distillmos"].item() for each in (Raw(), Noise(5))
    )
    assert 1 <= noisy < raw - 1 <= 4
