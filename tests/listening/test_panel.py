import io
import tempfile
from threading import Event

import numpy as np
import pytest
import soundfile as sf
import torch

from vsmask_core.cloners.base import Cloner
from vsmask_core.errors import VSMaskError
from vsmask_core.listening.panel import own_voice
from vsmask_core.listening.panel.lab import Lab
from vsmask_core.listening.panel.player import Player
from vsmask_core.listening.panel.tabs import INVITATION, CompareTab, OwnVoiceTab
from vsmask_core.listening.panel.view import View, measured_gains_db, sounds
from vsmask_core.method.profile import Profile
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study.bench import Bench
from vsmask_core.study.corpus import demo_voices
from vsmask_core.study.defences import Noise, Raw
from vsmask_core.training.check import JUDGE, Check


class Parrot(Cloner):
    name = "parrot"

    def clone(self, reference, source, text):
        return reference


class Deaf(Cloner):
    name = "deaf"

    def clone(self, reference, source, text):
        return source


@pytest.fixture(scope="module")
def bench():
    return Bench(demo_voices(), load_encoder(JUDGE))


@pytest.fixture
def lab(bench, tmp_path, monkeypatch):
    monkeypatch.setenv("VSMASK_CACHE", str(tmp_path / "cache"))
    lab = Lab(bench, ["no_such_cloner"])
    lab.defences = {"noise": lab.defences["noise"]} | lab.defences
    lab.cloners = {"parrot": Parrot, "deaf": Deaf} | lab.cloners
    return lab


@pytest.fixture
def own_tab(lab, tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    return OwnVoiceTab(lab, fit_steps=2)


@pytest.fixture(scope="module")
def voice():
    speech = torch.cat([clip.load() for clip in demo_voices().select("defender", "george")[:4]])
    file = io.BytesIO()
    sf.write(file, speech.numpy(), 16_000, format="FLAC")
    return file.getvalue()


def settled(tab):
    tab.player.working.result()
    return tab.player.view


def upload(tab, name, content, offset_bytes=0, size_bytes=None):
    message = {"name": name, "offset_bytes": offset_bytes, "size_bytes": size_bytes or len(content)}
    tab.recorder._handle_custom_msg(message, [memoryview(content)])


def test_sounds_share_one_gain_and_one_length():
    files = sounds({"loud": torch.full((100,), 2.0), "quiet": torch.full((50,), 0.02)})
    loud, quiet = (sf.read(io.BytesIO(file))[0] for file in files.values())
    assert len(loud) == len(quiet)
    assert (loud[0], quiet[0]) == pytest.approx((1, 0.01), abs=1e-4)


def test_the_measured_gain_is_the_one_applied():
    noise = torch.randn(8_000, generator=torch.Generator().manual_seed(0))
    assert measured_gains_db(noise, 2 * noise).numpy() == pytest.approx(np.full((51, 80), 6.02), abs=0.05)


def test_a_comparison_has_the_benchs_scores_and_names_its_weak_points(lab, bench):
    comparison, clip = lab.compare(lab.choose()), bench.clips[0]
    assert comparison.scores["Clone of protected"] == bench.score(
        bench.protected(clip, Noise()), clip.speaker
    )
    assert not comparison.caveats

    peeking = Raw()
    peeking.surrogates = (JUDGE,)
    lab.defences["noise"] = lambda strength_db: peeking
    assert not lab.compare(lab.choose()).versions["Difference"].abs().max() > 1e-4
    rejected, white_box = lab.compare(lab.choose(cloner="deaf")).caveats
    assert "rejected too" in rejected
    assert "White-box" in white_box
    with pytest.raises(VSMaskError, match="Choose from parrot"):
        lab.choose(cloner="parot")


def test_a_fit_that_fools_only_the_judge_is_doubted(lab, bench):
    class Faint(Raw):
        surrogates = ("surrogate_ecapa",)

        def protect(self, clip, seed):
            return 0.9 * clip

    class Fooled(Parrot):
        def clone(self, reference, source, text):
            return reference if torch.allclose(reference, bench.clips[0].load(), atol=1e-4) else source

    lab.defences["faint"], lab.cloners["fooled"] = lambda strength_db: Faint(), Fooled
    assert not lab.compare(lab.choose(defence="faint")).caveats
    (doubt,) = lab.compare(lab.choose(defence="faint", cloner="fooled")).caveats
    assert "a larger one accepts most clones" in doubt


def test_a_known_choice_shows_at_once_while_slow_work_runs_and_is_not_replaced_by_it(lab):
    started, release = Event(), Event()

    def slow(strength_db):
        started.set()
        release.wait()
        return Raw()

    lab.defences["slow"] = slow
    tab = CompareTab(lab)
    assert tab.player.working is None
    tab.speaker.value = "heart"
    first = settled(tab)
    assert tab.clip.value.startswith("heart")
    assert len(first.sounds) == 5

    try:
        tab.defence.value = "slow"
        started.wait()
        assert not tab.player.view.sounds
        tab.defence.value = "noise"
        assert tab.player.view is first
    finally:
        release.set()
    assert settled(tab) is first

    tab.cloner.value = "no_such_cloner"
    assert "There is no cloner" in settled(tab).headline
    assert not tab.player.view.sounds


def test_work_that_was_overtaken_is_skipped_and_a_crash_is_shown():
    player, release, ran = Player(lambda: None), Event(), []
    player.show_when_done(lambda _: release.wait() and View("first"), "")
    player.show_when_done(ran.append, "")
    player.show_when_done(lambda _: 1 / 0, "")
    release.set()
    player.working.result()
    assert not ran
    assert "ZeroDivisionError" in player.view.headline


@pytest.mark.filterwarnings("ignore:Check")
def test_an_own_voice_is_fitted_and_offered_back_and_stays_nowhere(own_tab, voice, tmp_path):
    upload(own_tab, "../Me.FLAC", voice[:1000], size_bytes=len(voice))
    assert own_tab.fit_button.disabled
    upload(own_tab, "../Me.FLAC", voice[1000:], 1000, len(voice))
    own_tab.fit_button.click()
    view = settled(own_tab)
    assert list(view.downloads) == ["me.vsmask", "Me-protected.flac"]
    assert own_tab.progress.value == 2
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    assert view.headline not in repr(own_tab.player.get_state())

    (tmp_path / "me.vsmask").write_bytes(view.downloads["me.vsmask"])
    check = Check(**Profile.load(tmp_path / "me.vsmask").record["check"])
    assert (view.headline, view.lines[0]) == (own_voice.HEADLINES[check.verdict], check.summary)
    raw, protected = (sf.read(io.BytesIO(file))[0] for file in (voice, view.downloads["Me-protected.flac"]))
    assert np.abs(protected - raw).max() > 1e-3


@pytest.mark.filterwarnings("ignore:Check")
def test_the_notes_of_protect_are_shown_under_the_uploads_name(own_tab, voice, monkeypatch):
    monkeypatch.setattr("vsmask_core.app.strangers.STRANGER_BELOW", 1.0)
    upload(own_tab, "two.flac", voice)
    own_tab.fit_button.click()
    note = settled(own_tab).lines[-1]
    assert note.startswith("two.flac: ")
    assert "do not sound like the profile's speaker" in note


def test_forgetting_stops_a_fit_whose_file_has_already_left_the_disk(own_tab, voice, tmp_path):
    on_disk = []

    def forget(change):
        if change.new:
            on_disk.append([path for path in tmp_path.rglob("*") if path.is_file()])
            own_tab.forget_button.click()

    own_tab.progress.observe(forget, "value")
    upload(own_tab, "me.flac", voice)
    own_tab.fit_button.click()
    assert settled(own_tab) is INVITATION
    assert on_disk == [[]]
    assert own_tab.fit_button.disabled


def test_bad_uploads_are_refused_under_their_own_names(own_tab, voice, monkeypatch):
    upload(own_tab, "big.wav", b"", size_bytes=100_000_001)
    assert "big.wav is larger than 100 MB" in own_tab.player.view.headline
    upload(own_tab, "torn.wav", b"abc", 3, 6)
    assert "part of torn.wav was lost" in own_tab.player.view.headline
    assert own_tab.fit_button.disabled

    monkeypatch.setattr(own_voice, "LONGEST_S", 5)
    for content, reason in [(b"", "is empty"), (b"plain text" * 99, "is not audio"), (voice, "lasts over")]:
        upload(own_tab, "memo.m4a", content)
        own_tab.fit_button.click()
        assert settled(own_tab).headline.startswith(f"memo.m4a {reason}")
