import io
import tempfile
from queue import Queue
from threading import Event

import numpy as np
import pytest
import soundfile as sf
import torch

from vsmask_core.cloners.base import Cloner
from vsmask_core.errors import VSMaskError
from vsmask_core.listening.panel import fetching, own_voice, prefitted
from vsmask_core.listening.panel.comparing import HOLDINGS, CompareTab
from vsmask_core.listening.panel.lab import Lab, vsmask_defence
from vsmask_core.listening.panel.recording import FORGOTTEN, OwnVoiceTab
from vsmask_core.listening.panel.tabs import Panel
from vsmask_core.listening.panel.view import measured_gains_db, sounds
from vsmask_core.method.profile import Profile
from vsmask_core.shipped import load_weights
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study import load_plugins
from vsmask_core.study.attacks.registry import ATTACKS
from vsmask_core.study.bench import Bench
from vsmask_core.study.corpus import demo_voices
from vsmask_core.study.defences import Noise, Raw
from vsmask_core.training.check import JUDGE, Check

# Only a hang should run into it.
PATIENCE_S = 300
PLUGIN = """
from vsmask_core.study import Defence

class Echo(Defence):
    strength_range = (0.1, 0.9)

    def __init__(self, strength):
        self.strength = strength

class Hum(Defence):
    pass
"""


class Gate:
    """Training that takes one step each time that the test lets it."""

    def __init__(self):
        self.runs, self._arrived, self._next = 0, Queue(), Queue()

    def train(self):
        self.runs += 1
        optimiser = torch.optim.SGD([torch.zeros(1)])
        while self._arrived.put(None) or self._next.get(timeout=PATIENCE_S):
            optimiser.step()

    def wait(self):
        self._arrived.get(timeout=PATIENCE_S)

    def step(self):
        self._next.put(True)

    def finish(self):
        self._next.put(False)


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
    tab = OwnVoiceTab()
    tab.steps = 2
    return tab


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr("vsmask_core.listening.panel.view._png", lambda figure: b"")


def recording(*speakers):
    clips = [clip for speaker in speakers for clip in demo_voices().select("defender", speaker)[:4]]
    file = io.BytesIO()
    sf.write(file, torch.cat([clip.load() for clip in clips]).numpy(), 16_000, format="FLAC")
    return file.getvalue()


@pytest.fixture(scope="module")
def voice():
    return recording("george")


def settled(tab):
    for thread in tab.threads:
        thread.join()
    return tab.view


def act(tab, action, *buffers, **details):
    tab.handle({"action": action} | details, buffers)


def choose(tab, **labels):
    with tab._lock:  # or work might start on a choice that is half made
        for name, label in labels.items():
            act(tab, "choose", name=name, label=label)


def upload(tab, name, content, offset_bytes=0, size_bytes=None):
    """Returns once the file has been taken or refused, whatever else is running."""
    earlier = list(tab.threads)
    act(tab, "piece", content, name=name, offset_bytes=offset_bytes, size_bytes=size_bytes or len(content))
    for thread in set(tab.threads) - set(earlier):
        thread.join()


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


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
    assert "a larger one accepts many clones" in doubt


def test_the_first_comparison_is_the_default_and_needs_no_fit(bench):
    defence, speaker = vsmask_defence("live"), bench.speakers[0]
    wanted = defence.inputs(bench.recordings(speaker), bench.seed_for(speaker))
    assert load_weights(prefitted.PATH)[1] == wanted, "Run: python -m data_scripts.fit_demo_voice"
    with pytest.raises(VSMaskError, match="not a profile"):
        Profile.load(prefitted.PATH)

    lab, reports = Lab(bench), []
    lab.cloners = {"parrot": Parrot}
    comparison = lab.compare(lab.choose(), reports.append)
    assert not any(progress.done for progress in reports)
    assert comparison.scores["Protected"] < comparison.threshold < comparison.scores["Original"]


def test_the_menus_hold_plugins_and_say_what_each_attacker_has(bench, tmp_path):
    assert HOLDINGS.keys() >= ATTACKS.keys()
    (tmp_path / "mine.py").write_text(PLUGIN)
    tab = CompareTab(Lab(bench, plugins=load_plugins(str(tmp_path / "mine.py"))))
    tab.start = lambda *_: None
    choose(tab, Quality=list(tab.menus()["Quality"].options)[-1])
    cleanest, default = tab.choice.defence(*tab.choice.settings), vsmask_defence("live")
    assert cleanest.settings.quality_weight > default.settings.quality_weight
    choose(tab, Defence="echo", Attack="pooled_minute")
    assert (tab.choice.settings, tab.menus()["Strength"].label) == ((0.5,), "0.5")
    assert "holds a minute" in tab.state()["notes"][0]
    choose(tab, Defence="hum")
    assert tab.choice.defence(*tab.choice.settings).name == "hum"
    assert not {"Strength", "Quality"} & tab.menus().keys()


def test_a_fit_shows_its_steps_and_runs_only_while_some_choice_needs_it(lab, no_pictures):
    gate, sent = Gate(), []

    class Slow(Raw):
        def prepare(self, recordings, seed):
            gate.train()
            return self.protect

    lab.defences["slow"] = lambda strength_db: Slow()
    tab = CompareTab(lab)
    tab.send = lambda message, _buffers: sent.append(message)
    assert not tab.threads
    act(tab, "hello")
    first = settled(tab)
    assert (len(first.sounds), sent[-1]["outdated"], sent[-1]["progress"]) == (5, False, None)

    choose(tab, Defence="slow")
    gate.wait()
    choose(tab, Cloner="deaf")
    gate.step()
    gate.wait()
    assert (sent[-1]["progress"]["done"], sent[-1]["outdated"]) == (1, True)
    assert "slow" in sent[-1]["progress"]["reason"]
    assert "Defence noise" in sent[-1]["caption"]
    gate.finish()
    assert settled(tab) is not first
    assert gate.runs == 1
    assert "Defence slow" in sent[-1]["caption"] and "Cloner deaf" in sent[-1]["caption"]

    speaker = tab.menus()["Speaker"].label
    choose(tab, Speaker=lab.bench.speakers[1])
    gate.wait()
    choose(tab, Defence="noise", Cloner="parrot", Speaker=speaker)
    assert tab.view is first
    gate.step()
    assert settled(tab) is first
    assert tab.progress is None

    lab.cloners["crashing"] = lambda: 1 / 0
    for cloner, cause in (("no_such_cloner", "There is no cloner"), ("crashing", "ZeroDivisionError")):
        choose(tab, Cloner=cloner)
        assert cause in settled(tab).headline
        assert not tab.view.sounds


def test_a_download_is_announced_followed_and_refused_in_one_line(bench, monkeypatch):
    seen = Event()

    def refused_midway(*_names, tqdm_class):
        tqdm_class(total=10**8).update(5 * 10**6)
        seen.wait(PATIENCE_S)
        raise ConnectionError("many\nlines")

    monkeypatch.setattr(fetching, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(fetching, "hf_hub_download", refused_midway)
    lab = Lab(bench, ["knn_frames", "sv2tts", "knn_vc=folder"])
    assert list(lab.cloners) == ["sv2tts", "knn_vc", "knn_frames"]
    assert lab.download_note().startswith("Choosing knn_frames downloads")
    with pytest.raises(VSMaskError, match=r"^Could not download .* another cloner\.$"):
        lab.compare(lab.choose(cloner="knn_frames"), lambda progress: progress.done == 5 and seen.set())
    assert seen.is_set()


@pytest.mark.filterwarnings("ignore:Check")
def test_an_own_voice_is_offered_back_only_after_a_pass_and_stays_nowhere(
    own_tab, voice, tmp_path, monkeypatch, no_pictures
):
    real_fit, profiles = own_voice.fit, []
    monkeypatch.setattr(own_voice, "fit", lambda *a, **k: profiles.append(real_fit(*a, **k)) or profiles[0])
    upload(own_tab, "../Me.FLAC", voice[:1000], size_bytes=len(voice))
    assert not own_tab.state()["can_fit"]
    upload(own_tab, "../Me.FLAC", voice[1000:], 1000, len(voice))
    assert not own_tab.state()["warnings"]
    choose(own_tab, Strength="2 dB")
    act(own_tab, "fit")
    failed = settled(own_tab)
    assert (failed.verdict, failed.sounds, failed.downloads) == ("failed", {}, {})
    assert profiles[0].settings.strength_db == 2

    monkeypatch.setattr(own_voice, "fit", lambda *_, **__: profiles[0])
    monkeypatch.setattr(Check, "verdict", "protected")
    act(own_tab, "fit")
    view = settled(own_tab)
    assert list(view.downloads) == ["me.vsmask", "Me-protected.flac"]
    assert not files_in(tmp_path / "temporary")
    assert not files_in(tmp_path / "cache")
    (tmp_path / "me.vsmask").write_bytes(view.downloads["me.vsmask"])
    assert view.lines[0] == Check(**Profile.load(tmp_path / "me.vsmask").record["check"]).summary
    raw, protected = (sf.read(io.BytesIO(file))[0] for file in (voice, view.downloads["Me-protected.flac"]))
    assert np.abs(protected - raw).max() > 1e-3

    act(own_tab, "fit")
    upload(own_tab, "notes.txt", b"plain text" * 99)
    choose(own_tab, Strength="4 dB")
    assert settled(own_tab) is view
    assert "Strength 2 dB" in own_tab.caption

    monkeypatch.setattr("vsmask_core.app.strangers.STRANGER_BELOW", 1.0)
    act(own_tab, "fit")
    assert settled(own_tab).lines[-1].startswith("Me.FLAC: ")
    choose(own_tab, Strength="2 dB")
    assert own_tab.view is view

    upload(own_tab, "two.flac", recording("michael", "heart"))
    assert own_tab.view is None
    assert "several voices" in own_tab.state()["warnings"][0]


def test_a_fit_outlives_a_second_click_and_a_new_panel_and_leaves_the_disk_when_forgotten(
    lab, own_tab, voice, tmp_path, monkeypatch
):
    gate = Gate()
    monkeypatch.setattr(own_voice, "fit", lambda *_, **__: gate.train())
    monkeypatch.setattr(Panel, "_latest", None)
    first = Panel(lab)
    tab = first.own_voice
    upload(tab, "me.flac", voice)
    act(tab, "fit")
    gate.wait()
    act(tab, "fit")
    upload(tab, "empty.wav", b"")
    second = Panel(lab)
    gate.step()
    gate.wait()
    assert (second.own_voice.progress.done, gate.runs, first.comm) == (1, 1, None)
    assert "me.flac" not in repr(second.get_state())

    assert [path.read_bytes() for path in files_in(tmp_path / "temporary")] == [voice]
    act(tab, "forget")
    assert tab.notice == FORGOTTEN
    assert not list((tmp_path / "temporary").iterdir())
    gate.step()
    assert settled(tab) is None
    assert not tab.state()["can_fit"]


def test_bad_uploads_are_refused_under_their_own_names(own_tab, voice, monkeypatch):
    upload(own_tab, "big.wav", b"", size_bytes=100_000_001)
    assert "big.wav is larger than 100 MB" in own_tab.notice
    upload(own_tab, "torn.wav", b"abc", 3, 6)
    assert "part of torn.wav was lost" in own_tab.notice

    monkeypatch.setattr(own_voice, "LONGEST_S", 5)
    for content, reason in [(b"", "is empty"), (b"plain text" * 99, "is not audio"), (voice, "lasts over")]:
        upload(own_tab, "memo.m4a", content)
        assert f"memo.m4a {reason}" in own_tab.notice
    assert not own_tab.state()["can_fit"]
