"""The notebooks through Papermill, with their solutions, at the smallest size."""

import ast

import nbformat
import pandas as pd
import papermill
import pytest

from vsmask_core.errors import VSMaskError
from vsmask_core.study.report.publishing import publish
from vsmask_core.study.running.notebooks import NOTEBOOKS_DIR, run_notebooks
from vsmask_core.study.running.results import read_record, read_table
from vsmask_core.study.running.run import Run, public_name

NOTEBOOKS = sorted(NOTEBOOKS_DIR.glob("*.ipynb"))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    small = {"speakers": "2", "clips": "2", "fit_steps": "5", "whisper": "openai/whisper-tiny"}
    return run_notebooks("demo", tmp_path_factory.mktemp("runs") / "run", small)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebooks_are_stored_clean_with_parameters_and_solutions(path):
    cells = nbformat.read(path, as_version=4).cells
    tags = [tag for cell in cells for tag in cell.metadata.get("tags", [])]
    assert tags.count("parameters") == 1
    # Papermill skips a parameter whose line it cannot parse, and the command would then not pass it on.
    declared = next(cell.source for cell in cells if "parameters" in cell.metadata.get("tags", []))
    assert list(papermill.inspect_notebook(path)) == [line.target.id for line in ast.parse(declared).body]
    assert declared.splitlines()[-1].startswith("out_dir:")
    assert tags.count("solution") >= 2
    assert not any(cell.get("outputs") for cell in cells)


def test_a_run_holds_the_agreed_tables_and_playable_pages(finished):
    trials, quality = read_table(finished, "trials"), read_table(finished, "quality")
    agreed = "experiment speaker speaker_sex source_sex clip method trained_on cloner attack"
    agreed += " verifier score threshold accepted"
    assert not trials[agreed.split()].isna().any(axis=None)
    assert {"speaker", "clip", "method", "trained_on", "pesq", "stoi"} <= set(quality)
    methods = "raw noise random_filter static_filter periodic online_pgd offline_pgd vsmask vsmask_live"
    assert set(methods.split()) <= set(trials["method"])
    assert {"adain_vc", "autovc", "sv2tts", "knn_vc", "knn_frames"} <= set(trials["cloner"])
    assert "<audio" in (finished / "notebooks" / "03_verification.html").read_text("utf-8")


def test_publishing_copies_the_report_and_no_speech(finished, tmp_path):
    publish(finished, tmp_path / "reports")
    assert {path.suffix for path in (tmp_path / "reports").rglob("*.*")} == {
        ".md",
        ".html",
        ".csv",
        ".tex",
        ".txt",
        ".json",
        ".png",
        ".pdf",
    }
    assert "<audio" not in (tmp_path / "reports" / "report.html").read_text("utf-8")
    assert "(white-box)" in (tmp_path / "reports" / "README.md").read_text("utf-8")
    assert read_record(tmp_path / "reports")["verification"]["verifier"] == "demo_judge"


def test_publishing_spares_a_folder_of_other_files(finished, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(VSMaskError, match="other files"):
        publish(finished, tmp_path)
    assert (tmp_path / "README.md").read_text() == "mine"


def test_an_unfinished_run_does_not_replace_a_report(finished, tmp_path):
    publish(finished, tmp_path / "reports")
    Run("verification", str(tmp_path / "stopped")).record()
    with pytest.raises(VSMaskError, match="lacks"):
        publish(tmp_path / "stopped", tmp_path / "reports")
    assert len(read_table(tmp_path / "reports", "trials"))


def test_a_misspelt_parameter_is_an_error_in_plain_papermill(tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match=r"no parameter sead\. Did you mean seed"):
        papermill.execute_notebook(NOTEBOOKS[0], tmp_path / "out.ipynb", {"sead": 1}, cwd=tmp_path)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"speekers": "1"}, "Did you mean speakers"), ({"clips": "many"}, "takes a value like")],
)
def test_a_bad_parameter_stops_the_command_before_any_work(tmp_path, parameters, message):
    with pytest.raises(VSMaskError, match=message):
        run_notebooks("demo", tmp_path / "run", parameters)
    assert not (tmp_path / "run").exists()


def test_an_experiment_replaces_its_own_rows_only(tmp_path):
    for experiment, speaker in (("one", "007"), ("two", "NA"), ("two", "b"), ("three", "NA")):
        Run(experiment, str(tmp_path)).save_table("trials", pd.DataFrame({"speaker": [speaker]}))
    assert read_table(tmp_path, "trials")["speaker"].tolist() == ["007", "b", "NA"]


def test_records_name_no_local_path(tmp_path):
    assert (
        public_name(f"autovc={tmp_path}, knn_vc,openai/whisper-base")
        == f"autovc={tmp_path.name},knn_vc,openai/whisper-base"
    )


PLUGIN = """
import torch
from vsmask_core.study import Defence

class Tremolo(Defence):
    def protect(self, clip, seed):
        return clip * (0.6 + 0.4 * torch.sin(torch.arange(len(clip)) / 300))
"""


def test_a_plugin_reaches_the_report_through_plain_papermill(finished, tmp_path):
    """`finished` has filled the cache."""
    (tmp_path / "mine.py").write_text(PLUGIN)
    given = {"plugins": "mine.py", "out_dir": "run", "full_grid": "false", "clips": 2, "fit_steps": 5}
    papermill.execute_notebook(NOTEBOOKS[2], tmp_path / "out.ipynb", given, cwd=tmp_path)
    for table in ("verification", "verification_paired", "verification_unseen", "verification_by_sex"):
        assert "tremolo" in set(pd.read_csv(tmp_path / "run" / "tables" / f"{table}.csv")["condition"])
    assert read_record(tmp_path / "run")["verification"]["parameters"]["full_grid"] is False
