import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import pytest
import torch

from vsmask_core.errors import VSMaskError
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study import Attack, Bench, Defence, Noise, RandomFilter, load_corpus, load_plugins, measure
from vsmask_core.study.cache import fingerprint

HEAD = "import torch\nfrom vsmask_core.study import Attack, Cloner, Defence, Noise\n"
MINE = """
class FaintHiss(Defence):
    strength_range = (0.001, 0.09)

    def __init__(self, level):
        self.level = level

    def protect(self, clip, seed):
        return (clip + self.level * torch.randn_like(clip)).numpy()

class Louder(Noise):
    name, strength_range = "loud", None

class Flip(Attack):
    def __call__(self, speech):
        return -speech

class Reader(Cloner):
    needs_text = True

    def clone(self, reference, source, text):
        return reference

class _Helper(Defence):
    pass
"""


@pytest.fixture(scope="module")
def bench():
    return Bench(load_corpus("demo"), load_encoder("demo_judge"), speakers=2, clips=1)


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])

    def load(source):
        (tmp_path / "mine.py").write_text(HEAD + source)
        return load_plugins(str(tmp_path / "mine.py"))

    return load


def test_classes_are_found_named_and_matched_in_quality(load, bench):
    plugins, like = load(MINE), RandomFilter(10)
    assert [*plugins.defences, *plugins.attacks, *plugins.cloners] == ["faint_hiss", "loud", "flip", "reader"]
    hiss, loud = plugins.defences_like(bench, like, "alike")
    assert (hiss.name, hiss.label, loud.name) == ("faint_hiss_alike", "Faint hiss, alike", "loud")
    assert bench.quality(hiss)["stoi"].mean() == pytest.approx(bench.quality(like)["stoi"].mean(), abs=0.03)
    assert [cloner.name for cloner in plugins.cloners_after("reader, adain_vc", bench)] == [
        "reader",
        "adain_vc",
    ]


def test_timing_sees_no_look_ahead_in_a_plugins_own_randomness(load, bench):
    (hiss,) = load(MINE).sweep("faint_hiss")
    assert measure(hiss, bench.recordings(bench.speakers[0]))["look_ahead_ms"] == 0


def test_results_are_kept_until_the_source_or_a_module_beside_it_changes(load, bench, tmp_path, capsys):
    source = """
import beside_mine

class Learner(Defence):
    def prepare(self, recordings, seed):
        print("prepared")
        self.gain = 1 / (2 + seed % 5)
        return lambda clip, _: self.gain * clip * FACTOR * len(beside_mine.VALUE)
"""
    for factor, beside, prepared in ((1, 1, 2), (1, 1, 0), (0.5, 1, 2), (0.5, 2, 2)):
        (tmp_path / "beside_mine.py").write_text(f"VALUE = {[0] * beside}")
        (defence,) = load(source.replace("FACTOR", str(factor))).sweep("learner")
        for clip in (*bench.clips, *bench.clips):
            gain = factor * beside / (2 + bench.seed_for(clip.speaker) % 5)
            torch.testing.assert_close(bench.protected(clip, defence), gain * clip.load(), atol=1e-4, rtol=0)
        assert capsys.readouterr().out.count("prepared") == prepared


def test_a_worker_needs_no_file(load):
    cloner = load(MINE).cloner("reader")
    sent = cloudpickle.dumps(cloner)
    del sys.modules[cloner.__module__]
    assert fingerprint(pickle.loads(sent)) == fingerprint(cloner) is not None


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "defines no subclass"),
        ("class A(Defence:", "SyntaxError"),
        ("import not_installed", "line 3: ModuleNotFoundError"),
        ("class Periodic(Defence): ...", "Try my_periodic"),
        ("class Denoiser(Attack): ...", "Try my_denoiser"),
        ("class A(Attack): name = '=1+1'", "cannot name"),
        ("class A(Attack): ...\nclass B(Cloner): name = 'a'", "Two plugins are called a"),
        ("class A(Defence): strength_range = 3", "two numbers"),
        ("class A(Defence): strength_range = (1, 2)", r"callable as A\(strength\)"),
    ],
)
def test_a_faulty_file_gets_one_line(load, source, message):
    with pytest.raises(VSMaskError, match=rf"mine\.py.*{message}"):
        load(source)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("clip[:, None]", "of shape"),
        ("clip / 0", "finite"),
        ("(clip * 32768).short()", "int16"),
        ("None", "NoneType"),
        ("clip[1:]", "Keep the length"),
    ],
)
def test_broken_audio_does_not_pass_for_protection(load, bench, result, message):
    (defence,) = load(f"class A(Defence):\n def protect(self, clip, seed): return {result}").sweep("a")
    with pytest.raises(VSMaskError, match=message):
        bench.trials(None, defence)


def test_classes_that_draw_from_the_global_generator_repeat_in_threads(bench):
    class Drown(Attack):
        def __call__(self, speech):
            return speech + sum(0.01 * torch.randn_like(speech) for _ in range(30))

    class Dither(Defence):
        def protect(self, clip, seed):
            return Drown()(clip)

    def reference(defence):
        return next(bench.clones(None, defence, Drown()))

    defences, state = [Noise(), Dither()] * 3, torch.get_rng_state()
    with ThreadPoolExecutor(3) as pool:
        assert all(map(torch.equal, pool.map(reference, defences), map(reference, defences), strict=True))
    assert torch.equal(torch.get_rng_state(), state)
