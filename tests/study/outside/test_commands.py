import json
import sys
import time
from contextlib import suppress

import psutil
import pytest
import torch

from vsmask_core.errors import VSMaskError
from vsmask_core.media.audio import as_pcm16
from vsmask_core.study import load_corpus, load_plugins
from vsmask_core.study.cache import fingerprint

SPEECH = as_pcm16(load_corpus("demo").select("test")[0].load())
COPY = (
    "import json, shutil, sys; shutil.copy(*sys.argv[1:3]); json.dump(sys.argv[3:], open('given.json', 'w'))"
)


@pytest.fixture
def load(tmp_path):
    def load(script, *more, group="cloners", settings=""):
        (tmp_path / "script.py").write_text(script)
        command = json.dumps([sys.executable, "-S", "script.py", "{reference}", "{output}", *more])
        (tmp_path / "mine.toml").write_text(f"[{group}.far]\ncommand = {command}\n{settings}")
        return load_plugins(str(tmp_path / "mine.toml"))

    return load


def test_a_text_reaches_a_cloner_as_one_untouched_argument(load, tmp_path):
    cloner, text = load(COPY, "--say={text}").cloner("far"), 'It\'s "$HOME"; {output} & é'
    assert torch.equal(cloner.clone(SPEECH, SPEECH.flip(0), text), SPEECH)
    assert json.loads((tmp_path / "given.json").read_text()) == [f"--say={text}"]
    assert cloner.needs_text and not load(COPY, "{source}").cloner("far").needs_text


def test_a_defence_gets_its_strength_its_seed_and_the_speakers_recordings(load, tmp_path):
    script = f"import os, sys; sys.argv[-1] = os.listdir(sys.argv[-1]); {COPY}"
    plugins = load(
        script, "{strength}", "{seed}", "{defender}", group="defences", settings="strength_range = [1, 4]"
    )
    assert torch.equal(plugins.sweep("far")[0].prepare([SPEECH], 0)(SPEECH, 7), SPEECH)
    assert json.loads((tmp_path / "given.json").read_text()) == ["2.5", "7", ["001.wav"]]


def test_an_edit_of_the_script_changes_the_key(load):
    first, again, edited = (fingerprint(load(script).cloner("far")) for script in (COPY, COPY, f"{COPY}; 1"))
    assert first == again != edited


@pytest.mark.parametrize(
    ("script", "message"),
    [("print('Loading'); raise MemoryError", "status 1: MemoryError$"), ("", "no usable audio.*no file")],
)
def test_a_failure_is_an_error_and_no_defended_clone(load, script, message):
    with pytest.raises(VSMaskError, match=message):
        load(script).cloner("far").clone(SPEECH, SPEECH, "")


def test_the_time_limit_ends_the_command_and_its_children(load, tmp_path, monkeypatch):
    script = """
import os, subprocess, sys
child = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)"])
open("new", "w").write(str(child.pid))
os.rename("new", "child")
child.wait()
"""
    children, wait = [], psutil.Popen.wait

    def wait_once_the_child_runs(process, timeout=None):
        while not (tmp_path / "child").exists():
            assert process.poll() is None
        children.append(psutil.Process(int((tmp_path / "child").read_text())))
        monkeypatch.undo()
        return wait(process, timeout)

    monkeypatch.setattr(psutil.Popen, "wait", wait_once_the_child_runs)
    with pytest.raises(VSMaskError, match=r"took over 0\.05 s"):
        load(script, settings="time_limit_s = 0.05").cloner("far").clone(SPEECH, SPEECH, "")
    with suppress(psutil.NoSuchProcess):
        assert any(children[0].status() == psutil.STATUS_ZOMBIE or time.sleep(0.1) for _ in range(600))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[cloners.far]\ncommand = "clone {reference} {output}"', "as a list"),
        ('[cloners.far]\ncommand = ["clone", "{reference}"]', "needs {reference} and {output}"),
        ('[cloners.far]\ncommand = ["{reference}", "{output}", "{txet}"]', "may hold"),
        ('[cloners.far]\ncommand = ["{reference}", "{output}"]\ntime_limit = 3', "time_limit_s"),
        ('[cloner.far]\ncommand = ["{reference}", "{output}"]', r"\[cloners.NAME\]"),
    ],
)
def test_a_faulty_template_is_refused_before_any_work(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(VSMaskError, match=message):
        load_plugins(str(tmp_path / "mine.toml"))
