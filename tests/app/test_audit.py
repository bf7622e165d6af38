import base64
import io
import re
import stat

import numpy as np
import pytest
import soundfile as sf
import torch

from tests.listening.conftest import open_page  # noqa: F401
from vsmask_core.app import audit, stretches, trials
from vsmask_core.app.strangers import voiceprint
from vsmask_core.app.stretches import sample_stretches
from vsmask_core.app.trials import CLONES, PROTECTED_CLONE, REFIT_CLONE, Audit, Trial
from vsmask_core.cli import main
from vsmask_core.cloners.base import Cloner
from vsmask_core.cloners.registry import load_cloner
from vsmask_core.method.profile import Profile
from vsmask_core.method.protector import Protector
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study.corpus import demo_voices
from vsmask_core.training.check import JUDGE, JUDGE_THRESHOLD

RATE_HZ = 16_000


class Parrot(Cloner):
    """The perfect cloner: it hands back the reference."""

    def __init__(self, name="parrot"):
        self.name = name

    def clone(self, reference, source, text):
        return reference


def spoken(speaker):
    return torch.cat([clip.load() for clip in demo_voices().select("defender", speaker)[:4]])[: 16 * RATE_HZ]


@pytest.fixture(scope="module")
def speech():
    return spoken("heart")


@pytest.fixture(scope="module")
def feeble(speech, make_profile):
    profile = make_profile(strength_db=0.5)
    profile.record = {"voiceprint": voiceprint(speech), "against": [JUDGE]}
    profile.record["verdict"] = {"outcome": "failed", "summary": ""}
    return profile


@pytest.fixture
def home(tmp_path, speech, feeble, make_profile, monkeypatch):
    feeble.save(tmp_path / "me.vsmask")
    sf.write(tmp_path / "me.wav", speech.numpy(), RATE_HZ)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VSMASK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(audit, "load_cloner", Parrot)
    monkeypatch.setattr(trials, "refit", lambda overheard, seed: make_profile(strength_db=0.5, width=8))
    return tmp_path


def players(page):
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    return [
        sf.read(io.BytesIO(base64.b64decode(link.removeprefix("data:audio/flac;base64,"))))[0]
        for link in links
    ]


def weakest_stretch(page, audio):
    return audio[int(re.search(r"between 0:00:(\d\d)", page)[1]) * RATE_HZ :][: 5 * RATE_HZ]


def run(*options, recording="me.wav"):
    return main(["audit", recording, "--profile", "me.vsmask", "-o", "page.html", *options])


def test_a_feeble_profile_fails_on_one_private_page_that_needs_nothing_else(home, speech, capsys):
    (home / "me.wav").rename(home / "<b>é.wav")
    (home / "page.html").write_text("old")
    assert run("--overwrite", recording="<b>é.wav") == 3
    assert (
        "failed. The verifier took 6 of 6 clones for you before protection, 6 after"
        in capsys.readouterr().out
    )

    page = (home / "page.html").read_text("utf-8")
    assert stat.S_IMODE((home / "page.html").stat().st_mode) == 0o600
    assert {path.name for path in home.iterdir()} == {"<b>é.wav", "me.vsmask", "page.html"}
    for words in ("&lt;b&gt;é.wav is unchanged", "knn_frames", "knn_vc", "fitted against it", "All of them"):
        assert words in page
    assert "<b>" not in page
    original, protected, *others = players(page)
    assert len(others) == 4
    assert original == pytest.approx(weakest_stretch(page, speech).numpy(), abs=2e-4)
    assert np.abs(protected - original).max() > 1e-3


@pytest.mark.parametrize(
    ("likeness", "status", "words"), [(0.1, 1, "protected already"), (0.3, 3, "not much like")]
)
def test_another_voice_is_not_blamed_on_the_profile(home, feeble, likeness, status, words, capsys):
    profile = Profile.load("me.vsmask")
    profile.record["voiceprint"] = {
        name: [likeness * x for x in voice] for name, voice in feeble.record["voiceprint"].items()
    }
    profile.save("me.vsmask")
    assert run("--cloner", "one") == status
    assert words in "".join(capsys.readouterr())


def test_a_finished_file_is_judged_as_it_is_though_a_codec_shifted_it(home, speech, make_profile):
    finished = np.pad(Protector(make_profile(strength_db=6), RATE_HZ, seed=0).feed(speech.numpy()), (1024, 0))
    sf.write("out.wav", finished, RATE_HZ)
    run("--protected", "out.wav", "--cloner", "one")
    page = (home / "page.html").read_text("utf-8")
    assert players(page)[1] == pytest.approx(weakest_stretch(page, finished), abs=2e-4)
    assert float(re.search(r"STOI ([\d.]+)", page)[1]) > 0.9
    assert "compared out.wav with its original" in page and "knn_vc" not in page


def test_the_attacker_refits_on_the_protected_speech_and_no_stretch_is_in_its_own_enrolment(
    home, make_profile, monkeypatch
):
    heard, attacker = [], make_profile()
    monkeypatch.setattr(trials, "refit", lambda overheard, seed: heard.append(overheard) or attacker)
    own, judge = sample_stretches(home / "me.wav", 3).stretches, load_encoder(JUDGE)
    protected = [0.1 * stretch.speech.flip(0) for stretch in own]
    first, *_ = results = trials.run_trials(own, protected, [Parrot()], judge, JUDGE_THRESHOLD, 0)
    assert torch.equal(*heard, torch.cat(protected))
    undone = Protector(attacker, RATE_HZ, seed=0).feed(protected[0].numpy())
    np.testing.assert_allclose(first.versions[PROTECTED_CLONE], protected[0], atol=1e-4)
    np.testing.assert_allclose(first.versions[REFIT_CLONE], undone, atol=1e-4)

    expected = float(judge.embed([own[0].speech])[0] @ judge.enrol(stretch.speech for stretch in own[1:]))
    assert first.scores["Original"] == pytest.approx(expected, abs=1e-5)
    # The speaker is a bundled voice, and must not be chosen as her own source.
    assert max(trial.scores["Source voice"] for trial in results) < expected - 0.1


@pytest.mark.parametrize(
    ("raw", "protected", "refitted", "white_box", "verdict", "reason"),
    [
        (3, 0.3, 0.3, False, "protected", "Other cloners"),
        (4, 0.6, 0.1, False, "failed", "Do not rely"),
        (4, 0.1, 0.6, False, "failed", "to undo it"),
        (2, 0.3, 0.1, False, "inconclusive", "fail too"),
        (4, 0.1, 0.3, True, "inconclusive", "fitted against"),
        (0, 0.6, 0.1, True, "failed", "Do not rely"),
    ],
)
def test_verdicts(raw, protected, refitted, white_box, verdict, reason):
    """One cloner passes on `raw` of four stretches, and has the given scores in one. The other never does."""

    def trial(index, cloner, before, *after):
        return Trial(5 * index, cloner, {}, dict(zip(CLONES, (before, *(after or (0, 0))), strict=True)))

    good = [trial(n, "good", float(n < raw), *((protected, refitted) if n == 1 else ())) for n in range(4)]
    result = Audit([trial(n, "poor", 0) for n in range(4)] + good, 0.5, white_box)
    assert (result.verdict, result.weakest) == (verdict, good[1])
    assert reason in result.summary


@pytest.mark.browser
def test_the_page_fits_a_telephone_and_one_player_stops_the_others(home, open_page):  # noqa: F811
    (home / "me.wav").rename(home / f"{'long' * 20}.wav")
    run(recording=f"{'long' * 20}.wav")
    page = open_page(viewport={"width": 390, "height": 800})
    page.goto((home / "page.html").as_uri())
    page.locator("summary").first.click()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    paused = page.evaluate(
        """async () => {
            const players = [...document.querySelectorAll("audio")].slice(0, 2);
            for (const player of players) await player.play();
            return players.map((player) => player.paused);
        }"""
    )
    assert paused == [True, False]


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
        (["--protected", "other.wav", "-o", "other.wav", "--overwrite"], "me.wav", "is an input"),
        (["--protected", "other.wav"], "me.wav", "does not say what"),
        (["--protected", "silence.wav"], "me.wav", "does not say what"),
        (["--protected", "me.wav"], "me.wav", "it is not protected"),
        (["--protected", "short.wav"], "me.wav", "is shorter"),
    ],
)
def test_a_refusal_is_one_line_and_changes_no_file(home, speech, options, recording, message, capsys):
    sf.write(home / "hiss.wav", np.random.default_rng(0).normal(0, 0.01, 20 * RATE_HZ), RATE_HZ)
    for name, audio in (("other", spoken("michael")), ("silence", 0 * speech), ("short", speech[:200_000])):
        sf.write(home / f"{name}.wav", audio.numpy(), RATE_HZ)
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
