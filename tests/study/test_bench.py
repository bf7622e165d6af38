import math

import pytest
import torch

from vsmask_core.cloners.base import Cloner
from vsmask_core.method.settings import preset
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study import cache
from vsmask_core.study.bench import Bench
from vsmask_core.study.corpus import demo_voices
from vsmask_core.study.defences import Defence, Noise, Raw, VSMask, vsmask
from vsmask_core.study.display.tables import acceptance_table, quality_table, threat_warnings
from vsmask_core.study.measures import quality


class Replay(Cloner):
    name = "replay"

    def clone(self, reference, source, text):
        self.heard = reference
        return reference


class Parrot(Cloner):
    name = "parrot"

    def clone(self, reference, source, text):
        return source


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setenv("VSMASK_CACHE", str(tmp_path))
    return Bench(demo_voices(), load_encoder("demo_judge"), speakers=2, clips=2)


def test_a_perfect_cloner_passes_and_one_that_keeps_the_source_does_not(bench):
    replayed, parroted = bench.trials(Replay()), bench.trials(Parrot())
    assert replayed["accepted"].tolist() == replayed["genuine"].tolist() == [True, False] * 4
    assert not parroted.query("genuine")["accepted"].any()
    assert not threat_warnings(replayed)
    assert "parrot" in threat_warnings(parroted)[0]


def test_sources_are_other_speakers_of_both_sexes(bench):
    assert all(bench.source(clip).speaker != clip.speaker for clip in bench.clips)
    assert {clip.sex + bench.source(clip).sex for clip in bench.clips} == {"FF", "FM", "MF", "MM"}


def test_the_attacker_gets_16_bit_audio_and_the_defence_only_defender_clips(bench):
    class Spy(Noise):
        def prepare(self, recordings, seed):
            self.lengths = [len(clip) for clip in recordings]
            return self.protect

    cloner, spy, clip = Replay(), Spy(), bench.clips[0]
    bench.clone(clip, cloner, spy)
    assert torch.equal(cloner.heard * 32_768, (cloner.heard * 32_768).round())
    assert not torch.equal(cloner.heard, bench.protected(clip))
    assert spy.lengths == [len(c.load()) for c in bench.corpus.select("defender", clip.speaker)]


def test_a_verifier_in_the_loss_is_labelled_white_box(bench):
    inside, outside = (
        VSMask(preset(steps=1), [e]) for e in (bench.verifier, load_encoder("surrogate_resnet"))
    )
    conditions = [
        acceptance_table(bench.trials(None, d), ["condition"])["condition"].item() for d in (inside, outside)
    ]
    assert conditions == ["vsmask_live (white-box)", "vsmask_live"]


def test_a_changed_defence_is_prepared_again(bench):
    class Fixed(Defence):
        name, gain = "fixed", 0.5

        def prepare(self, recordings, seed):
            return lambda clip, seed, gain=self.gain: gain * clip

    defence = Fixed()
    first = bench.protected(bench.clips[0], defence)
    defence.gain = 0.25
    assert bench.protected(bench.clips[0], defence).std().item() == pytest.approx(
        first.std().item() / 2, rel=1e-3
    )


def test_a_fit_is_reused_only_for_the_same_settings_weights_speech_and_seed(bench, monkeypatch):
    fits, real_fit = [], vsmask.fit_profile

    def counted(*args, **kwargs):
        fits.append(real_fit(*args, **kwargs))
        return fits[-1]

    counted.__module__ = real_fit.__module__
    monkeypatch.setattr(vsmask, "fit_profile", counted)
    encoder, speech = load_encoder("surrogate_resnet"), bench.recordings(bench.speakers[0])
    for _ in range(2):
        profile = VSMask(preset(steps=1), [encoder]).fit(speech, 0)
    assert len(fits) == 1
    assert torch.equal(profile.header.logits, fits[0].header.logits)
    VSMask(preset(steps=1, strength_db=3), [encoder]).fit(speech, 0)
    VSMask(preset(steps=1), [encoder]).fit(speech[1:], 0)
    VSMask(preset(steps=1), [encoder]).fit(speech, 1)
    next(encoder.parameters()).add_(0.01)
    VSMask(preset(steps=1), [encoder]).fit(speech, 0)
    assert len(fits) == 5


def test_the_code_digest_follows_imports_and_ignores_docstrings(tmp_path, monkeypatch):
    package = tmp_path / "package"
    package.mkdir()
    monkeypatch.setattr(cache, "PACKAGE_DIR", package)
    (package / "outer.py").write_text("from package.inner import GAIN")
    digests = []
    for source in ("GAIN = 1", "GAIN = 2", '"One."\nGAIN = 2', '"Two."\nGAIN = 2  # why'):
        (package / "inner.py").write_text(source)
        digests.append(cache.code_digest.__wrapped__("package.outer"))
    assert digests[0] != digests[1]
    assert digests[2] == digests[3]


def test_without_pesq_the_table_says_so(bench, monkeypatch):
    monkeypatch.setattr(quality, "HAS_PESQ", False)
    monkeypatch.setattr("vsmask_core.media.quality.HAS_PESQ", False)
    scores = bench.quality(Raw())
    assert all(map(math.isnan, scores["pesq"]))
    assert quality_table(scores).iloc[0].tolist() == ["raw", "1.000", "1.000", "left out: no pesq package"]
