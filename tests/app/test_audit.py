import base64
import io
import re
import stat
from dataclasses import replace

import numpy as np
import pytest
import soundfile as sf
import torch

from vsmask_core.app import audit, stretches
from vsmask_core.app.audit import PROTECTED_CLONE, RAW_CLONE, Audit, Trial
from vsmask_core.app.stretches import sample_stretches
from vsmask_core.cli import main
from vsmask_core.cloners.base import Cloner
from vsmask_core.cloners.registry import load_cloner
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study.corpus import demo_voices
from vsmask_core.training.check import JUDGE, JUDGE_THRESHOLD

RATE_HZ = 16_000


class Parrot(Cloner):
    """The perfect cloner: it hands back the reference."""

    name = "parrot"

    def clone(self, reference, source, text):
        return reference


@pytest.fixture(scope="module")
def speech():
    return torch.cat([clip.load() for clip in demo_voices().select("defender", "heart")[:4]])[: 16 * RATE_HZ]


@pytest.fixture
def home(tmp_path, speech, make_profile, monkeypatch):
    make_profile(strength_db=0.5).save(tmp_path / "me.vsmask")
    sf.write(tmp_path / "me.wav", speech.numpy(), RATE_HZ)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VSMASK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(audit, "load_cloner", lambda name: Parrot())
    return tmp_path


def run(*options, recording="me.wav"):
    return main(["audit", recording, "--profile", "me.vsmask", "-o", "page.html", *options])


def test_a_feeble_profile_fails_on_one_private_page_that_needs_nothing_else(home, speech, capsys):
    (home / "me.wav").rename(home / "<b>é.wav")
    (home / "page.html").write_text("old")
    assert run("--overwrite", recording="<b>é.wav") == 3
    assert (
        "failed. The verifier took 3 of 3 clones for you before protection, and 3" in capsys.readouterr().out
    )

    page = (home / "page.html").read_text("utf-8")
    assert stat.S_IMODE((home / "page.html").stat().st_mode) == 0o600
    assert {path.name for path in home.iterdir()} == {"<b>é.wav", "me.vsmask", "page.html"}
    for words in ("&lt;b&gt;é.wav", "unprotected speech", "STOI", "All of them", f"{JUDGE_THRESHOLD:.2f}"):
        assert words in page
    assert "<b>" not in page
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    original, protected, *others = (
        sf.read(io.BytesIO(base64.b64decode(link.removeprefix("data:audio/wav;base64,"))))[0]
        for link in links
    )
    assert len(others) == 3
    start_s = int(re.search(r"the one from 0:00:(\d\d)", page)[1])
    assert original == pytest.approx(speech[start_s * RATE_HZ :][: 5 * RATE_HZ].numpy(), abs=2e-4)
    assert np.abs(protected - original).max() > 1e-3


def test_no_stretch_is_in_its_own_enrolment_and_a_verifier_in_the_loss_is_noticed(home, make_profile):
    sample, judge, profile = sample_stretches(home / "me.wav", 3), load_encoder(JUDGE), make_profile()
    profile.record["against"] = [JUDGE]
    result = audit.run_trials(sample, profile, Parrot(), judge, JUDGE_THRESHOLD, 0)
    first, *others = (stretch.speech for stretch in sample.stretches)
    expected = float(judge.embed([first])[0] @ judge.enrol(others))
    assert result.trials[0].scores["Original"] == pytest.approx(expected, abs=1e-5)
    assert result.white_box and result.lenient
    # The speaker is a bundled voice, and must not be chosen as her own source.
    assert max(trial.scores["Source voice"] for trial in result.trials) < expected - 0.1


@pytest.mark.parametrize(
    ("raw", "protected", "white_box", "verdict", "reason"),
    [
        ([0.9, 0.9, 0.9, 0.1], [0.1, 0.3, 0.1, 0.1], False, "protected", "one cloner"),
        ([0.9, 0.9, 0.9, 0.9], [0.1, 0.6, 0.1, 0.1], False, "failed", "Do not rely"),
        ([0.9, 0.9, 0.1, 0.1], [0.1, 0.3, 0.1, 0.1], False, "inconclusive", "fail too"),
        ([0.9, 0.9, 0.9, 0.9], [0.1, 0.3, 0.1, 0.1], True, "inconclusive", "fitted against"),
        ([0.1, 0.1, 0.1, 0.1], [0.1, 0.6, 0.1, 0.1], True, "failed", "Do not rely"),
    ],
)
def test_verdicts(raw, protected, white_box, verdict, reason):
    trials = [
        Trial(5 * index, {}, {RAW_CLONE: before, PROTECTED_CLONE: after, "Protected": 0.2}, {})
        for index, (before, after) in enumerate(zip(raw, protected, strict=True))
    ]
    result = Audit(trials, 0.5, white_box)
    assert (result.verdict, result.weakest.start_s) == (verdict, 5)
    assert reason in result.summary
    assert replace(result, lenient=True).verdict == verdict.replace("protected", "failed")


@pytest.mark.parametrize(
    ("score", "verdict", "reason"),
    [
        (-0.1, "failed", "-0.10, and above -0.15"),
        (-0.2, "protected", "narrow"),
        (-0.5, "protected", "one cloner"),
    ],
)
def test_a_lenient_verifier_must_score_the_protected_speech_low(score, verdict, reason):
    trial = Trial(0, {}, {RAW_CLONE: 0.9, PROTECTED_CLONE: 0.1, "Protected": score}, {})
    result = Audit([trial], 0.5, white_box=False, lenient=True)
    assert result.verdict == verdict
    assert reason in result.summary


def test_quality_is_averaged_over_the_stretches_that_have_it():
    trial = Trial(0, {}, {}, {"stoi": 0.8, "pesq": float("nan")})
    result = Audit([trial, replace(trial, quality={})], 0.5, False)
    assert (result.mean_quality("stoi"), result.mean_quality("pesq")) == (0.8, None)


@pytest.mark.parametrize(
    ("options", "recording", "message"),
    [
        (["-o", "me.wav", "--overwrite"], "me.wav", "is an input"),
        (["-o", "me.vsmask", "--overwrite"], "me.wav", "is an input"),
        (["-o", "hiss.wav"], "me.wav", "pass --overwrite"),
        (["--verifier", "surrogate_ecapa"], "me.wav", "--threshold"),
        (["--threshold", "nan"], "me.wav", "between -1 and 1"),
        ([], "hiss.wav", "too little speech"),
        ([], "me.vsmask", "is not audio"),
    ],
)
def test_a_refusal_is_one_line_and_changes_no_file(home, options, recording, message, capsys):
    sf.write(home / "hiss.wav", np.random.default_rng(0).normal(0, 0.01, 20 * RATE_HZ), RATE_HZ)
    before = {path: path.read_bytes() for path in home.iterdir()}
    assert run(*options, recording=recording) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in home.iterdir()} == before


def test_an_unreachable_hub_is_one_line_and_leaves_no_page(home, capsys, monkeypatch):
    def unreachable(*_, **__):
        raise OSError("We couldn't connect\nto the hub")

    monkeypatch.setattr(audit, "load_cloner", load_cloner)
    monkeypatch.setattr("transformers.Wav2Vec2ForCTC.from_pretrained", unreachable)
    assert run("--cloner", "knn_frames=someone/model") == 1
    [line] = capsys.readouterr().err.splitlines()
    assert "Check the connection" in line
    assert {path.name for path in home.iterdir()} == {"me.wav", "me.vsmask"}


def test_a_long_file_is_sampled_all_over_but_not_in_its_silence(tmp_path, speech, monkeypatch):
    audio = np.concatenate([np.zeros(60 * RATE_HZ), np.tile(speech[: 5 * RATE_HZ].numpy(), 48)])
    sf.write(tmp_path / "long.wav", np.stack([audio, -audio], 1), RATE_HZ)
    sample = sample_stretches(tmp_path / "long.wav", 4)
    assert (sample.found, sample.read_s, sample.whole) == (48, 300, True)
    assert [(stretch.start_s - 60) // 60 for stretch in sample.stretches] == [0, 1, 2, 3]
    assert torch.equal(sample.stretches[1].lead_in, sample.stretches[0].speech)

    monkeypatch.setattr(stretches, "LONGEST_READ_S", 70)
    cut = sample_stretches(tmp_path / "long.wav", 4)
    assert (cut.found, cut.read_s, cut.whole) == (2, 70, False)
