"""One figure at a time, the time left, and a command that is killed."""

import os
import subprocess
import sys
import threading
import time

import psutil
import pytest

from vsmask_core.cli import main
from vsmask_core.errors import VSMaskError
from vsmask_core.study.running.course import read_notebook
from vsmask_core.study.running.notebooks import NOTEBOOKS_DIR, run_notebooks
from vsmask_core.study.running.outputs import NOTEBOOK_MINUTES, OUTPUTS, find_output
from vsmask_core.study.running.results import bundled_folder, read_table
from vsmask_core.study.running.schedule import Forecast, run_batches

REPORTS = bundled_folder("reports")


def test_the_list_names_all_that_the_report_holds(capsys):
    files = [*REPORTS.glob("figures/*.png"), *REPORTS.glob("tables/*.csv")]
    assert {path.stem.removesuffix("_paired") for path in files} == {*OUTPUTS, "claims"}
    assert main(["study", "--list"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[2:]]
    assert [row[:2] for row in rows] == [[name, output.notebook] for name, output in OUTPUTS.items()]


def test_every_notebook_has_a_cost_and_draws_its_pictures():
    paths = {path.stem[3:]: path for path in NOTEBOOKS_DIR.glob("*.ipynb")}
    assert paths.keys() == NOTEBOOK_MINUTES.keys()
    for name, output in OUTPUTS.items():
        code = "".join(cell.source for cell in read_notebook(paths[output.notebook]).cells)
        assert f'save_figure("{name}"' in code or not output.is_picture


def test_a_figure_is_found_by_its_file_and_a_slip_gets_a_hint():
    assert find_output("reports/tables/ablation_gap_paired.csv") == OUTPUTS["ablation_gap"]
    with pytest.raises(VSMaskError, match="Did you mean headline"):
        find_output("headlin")


def test_a_picture_stops_its_notebook(tmp_path):
    run = run_notebooks("demo", tmp_path, {}, figure="method_spectrograms")
    assert [path.stem for path in run.glob("figures/*.png")] == ["method_spectrograms"]


def test_a_killed_command_leaves_nothing_running_and_the_same_command_goes_on(tmp_path):
    command = [sys.executable, "-m", "vsmask_core.cli", "demo", "--figure", "ablation_lambda"]
    command += ["--out", tmp_path / "run", "-p", "fit_steps", "2", "-p", "clips", "1"]
    environment = os.environ | {"VSMASK_CACHE": str(tmp_path / "cache")}

    def profiles():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("cache/study/profiles/[!.]*")}

    with psutil.Popen(command, env=environment) as killed:
        while not profiles():
            assert killed.poll() is None
            time.sleep(0.05)
        kernels = killed.children(recursive=True)
        killed.kill()
    assert kernels
    _, alive = psutil.wait_procs(kernels, 30)
    assert all(kernel.status() == psutil.STATUS_ZOMBIE for kernel in alive)
    assert not (tmp_path / "run" / "results" / "trials.csv").exists()

    kept = profiles()
    resumed = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert resumed.returncode == 0 and "min left" in resumed.stderr
    assert "without encryption" not in resumed.stderr
    assert kept.items() <= profiles().items() and len(profiles()) == 3
    assert set(read_table(tmp_path / "run", "trials")["ablation"]) == {"control", "lambda"}
    tables = {path.stem for path in tmp_path.glob("run/tables/*.csv")}
    assert tables == {"ablation_lambda", "ablation_lambda_paired", "claims"}


@pytest.mark.parametrize(("taken_s", "left_s"), [(60, 240), (120, 480), (0.1, 80)])
def test_the_time_left_follows_the_pace_but_not_that_of_a_cached_notebook(taken_s, left_s):
    forecast = Forecast({"first": 2, "second": 8}, cores=2)
    assert forecast.left_s() == 300
    forecast.spend(["first"], taken_s)
    assert forecast.left_s() > 240
    forecast.finished.append("first")
    assert forecast.left_s() == pytest.approx(left_s)


def test_a_batch_runs_side_by_side_and_the_next_waits_for_it():
    both, ended = threading.Barrier(2, timeout=60), []

    def execute(name):
        if name != "timed":
            both.wait()
            time.sleep(0.2 * (name == "slow"))
        ended.append(name)

    names = ["slow", "quick", "timed"]
    run_batches(execute, [names[:2], names[2:]], 2, Forecast(dict.fromkeys(names, 1), 2))
    assert ended[-1] == "timed" and len(ended) == 3


def test_nothing_starts_after_a_failure():
    started = []

    def execute(name):
        started.append(name)
        raise VSMaskError(name)

    with pytest.raises(VSMaskError, match="one"):
        run_batches(execute, [["one", "two"]], 1, Forecast({"one": 1, "two": 1}, 1))
    assert started == ["one"]
