import errno
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile as sf

from vsmask_core.cli import main
from vsmask_core.method.protector import Protector


@pytest.fixture
def home(tmp_path, make_profile, monkeypatch):
    make_profile().save(tmp_path / "me.vsmask")
    sf.write(tmp_path / "a.wav", np.random.default_rng(0).uniform(-0.2, 0.2, 4_000), 16_000)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def in_fresh_python(*argv):
    """The packages that a command loads, and what it writes to stderr."""
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
        "from vsmask_core.cli import main; sys.exit(main())"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, *argv],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        check=True,
    )
    return {name.split(".")[0] for name in done.stdout.splitlines()[-1].split()}, done.stderr


def test_help_loads_nothing_heavy():
    loaded, _ = in_fresh_python("--help")
    assert "vsmask_core" in loaded
    assert not loaded & {"torch", "numpy", "av", "sounddevice"}


def test_help_answers_at_once():
    # In processor time, which a busy machine does not stretch.
    before = os.times()
    in_fresh_python("--help")
    after = os.times()
    assert after.children_user + after.children_system - before.children_user - before.children_system < 0.3


def test_a_quick_exit_keeps_the_status_the_output_and_the_exit_handlers(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    script = """
import atexit, os
from vsmask_core.app.startup import exit_after

class Loud:
    def __del__(self, write=os.write):
        write(1, b"torn down")

kept = Loud()
exit_after(lambda: atexit.register(print, "tidied") and 3)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], capture_output=True)
    assert (done.returncode, done.stdout.split()) == (3, [b"tidied"])


def test_protect_loads_nothing_of_the_study_and_names_what_it_drops(home):
    loaded, stderr = in_fresh_python(
        "protect", home / "a.wav", home / "b.opus", "--profile", home / "me.vsmask"
    )
    assert "torch" in loaded
    assert not loaded & {
        "speechbrain",
        "pandas",
        "scipy",
        "IPython",
        "ipywidgets",
        "jupyter_core",
        "sounddevice",
    }
    assert stderr == f"{home / 'b.opus'} was written without the rate of 16000 Hz (now 48000 Hz).\n"


@pytest.mark.parametrize(
    "command",
    [
        "fit",
        "preview",
        "protect",
        "stream",
        "live",
        "audit",
        "demo",
        "study",
        "figures",
        "publish",
        "notebooks",
    ],
)
def test_each_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"usage: vsmask {command}" in capsys.readouterr().out


def test_protect_takes_a_seed_and_overwrites_only_when_asked(home):
    command = ["protect", "a.wav", "b.wav", "--profile", "me.vsmask", "--seed", "4"]
    assert main(command) == 0
    first = (home / "b.wav").read_bytes()
    (home / "b.wav").write_text("mine")
    assert main(command) == 1
    assert main([*command, "--overwrite"]) == 0
    assert (home / "b.wav").read_bytes() == first


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("protect absent.wav b.wav --profile me.vsmask", "no file at absent.wav"),
        ("protect a.wav b.wav --profile absent", "vsmask fit"),
        ("protect a.wav b.wav --profile a.wav", "not a profile"),
        (f"protect a.wav {'b' * 300}.wav --profile me.vsmask", "too long"),
        ("fit a.wav -o me.vsmask", "--overwrite"),
        ("fit . -o a.wav --overwrite", "never overwritten"),
        ("fit a.wav -o .", "is a folder"),
        ("fit a.wav -o a.wav/new/me.vsmask", "Cannot write"),
        ("fit a.wav -o new.vsmask", "s of speech"),
        ("fit me.vsmask -o new.vsmask", "not audio"),
        ("live --profile me.vsmask", "loudspeaker"),
        ("live --output cable", "--profile"),
        ("study --corpus folder", "--folder"),
    ],
)
def test_a_mistake_gets_one_line(home, capsys, command, words):
    assert main(command.split()) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert words in line
    assert sorted(path.name for path in home.iterdir()) == ["a.wav", "me.vsmask"]


def test_a_full_disk_gets_one_line_with_the_remedy(home, capsys, monkeypatch):
    def fill(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("vsmask_core.app.fit.fit", lambda *_, **__: SimpleNamespace(save=fill))
    monkeypatch.setattr("vsmask_core.app.audit.audit", lambda *_, **__: fill())
    for command in ("fit a.wav -o new.vsmask", "audit a.wav --profile me.vsmask -o page.html"):
        assert main(command.split()) == 1
        [line] = capsys.readouterr().err.splitlines()
        assert "No space left on device. Free some space" in line


def test_notebooks_are_copied_out_and_replace_nothing_unasked(home, capsys):
    shelf = Path(__file__).parents[2] / "notebooks"
    originals = {path.name: path.read_bytes() for path in shelf.glob("*.ipynb")}
    course = home / "my course"
    course.mkdir()
    mine = course / max(originals)
    mine.write_text("mine")
    assert main(["notebooks", "my course"]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert (list(course.iterdir()), mine.read_text()) == ([mine], "mine")
    assert main(["notebooks", "my course", "--overwrite"]) == 0
    assert {path.name: path.read_bytes() for path in course.iterdir()} == originals


def test_a_negative_seed_is_a_usage_error(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["protect", "a.wav", "b.wav", "--profile", "me.vsmask", "--seed", "-1"])
    assert "from 0 up" in capsys.readouterr().err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)])
def test_an_interruption_leaves_no_file(home, capsys, monkeypatch, number):
    monkeypatch.setattr(Protector, "feed", lambda *_: signal.raise_signal(number))
    # A shell's background job inherits an ignored SIGINT, and one under `nohup` an ignored SIGHUP.
    previous = signal.signal(
        number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
    )
    status = main(["protect", "a.wav", "b.wav", "--profile", "me.vsmask"])
    signal.signal(number, previous)
    assert (status, capsys.readouterr().err) == (130, "vsmask: interrupted.\n")
    assert sorted(path.name for path in home.iterdir()) == ["a.wav", "me.vsmask"]


def test_a_closed_pipe_on_windows_ends_quietly(home, capfd, monkeypatch):
    def close(*_, **__):
        raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))

    monkeypatch.setattr("vsmask_core.app.files.protect", close)
    monkeypatch.setattr(
        "vsmask_core.cli.sys", SimpleNamespace(platform="win32", stdout=(home / "pipe").open("w"))
    )
    assert (main(["protect", "a.wav", "b.wav", "--profile", "me.vsmask"]), capfd.readouterr().err) == (
        141,
        "",
    )


@pytest.mark.parametrize("command", ["demo", "study", "figures", "publish run", "notebooks course"])
def test_a_missing_study_extra_is_explained(home, capsys, monkeypatch, command):
    for name in (
        "vsmask_core.study.running.notebooks",
        "vsmask_core.study.report.writing",
        "vsmask_core.study.report.publishing",
    ):
        monkeypatch.setitem(sys.modules, name, None)
    assert main(command.split()) == 1
    assert 'pip install ".[study]"' in capsys.readouterr().err
