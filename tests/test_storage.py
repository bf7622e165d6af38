import subprocess
import sys
from pathlib import Path

import pytest

from vsmask_core.errors import VSMaskError
from vsmask_core.storage import claimed, new_file


def claim(target):
    with claimed(target):
        pass


def test_what_a_killed_command_left_goes_at_the_next_but_a_living_ones_stays(tmp_path):
    script = """
import pathlib, sys
from vsmask_core.storage import claimed

with claimed(pathlib.Path(sys.argv[1])) as partial:
    partial.mkdir()
    (partial / "raw.wav").touch()
    print(flush=True)
    input()
"""
    command, pipes = (
        [sys.executable, "-c", script, tmp_path / "export"],
        dict.fromkeys(("stdin", "stdout"), subprocess.PIPE),
    )
    with subprocess.Popen(command, cwd=Path(__file__).parents[1], **pipes) as other:
        other.stdout.readline()
        with pytest.raises(VSMaskError, match="Another command"):
            claim(tmp_path / "export")
        claim(tmp_path / "b.wav")
        assert list(tmp_path.rglob("raw.wav"))
        other.kill()
    claim(tmp_path / "b.wav")
    assert not list(tmp_path.iterdir())


def test_a_file_that_appears_during_the_work_is_not_replaced(tmp_path):
    target = tmp_path / "b.wav"
    with pytest.raises(VSMaskError, match="--overwrite"), new_file(target, set(), overwrite=False):
        target.write_text("mine")
    assert (list(tmp_path.iterdir()), target.read_text()) == ([target], "mine")


def test_a_claim_that_writes_nothing_leaves_no_folder(tmp_path):
    claim(tmp_path / "new" / "deeper" / "me.vsmask")
    assert not list(tmp_path.iterdir())
