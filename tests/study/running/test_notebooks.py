"""The notebooks through Papermill, with their solutions, at the smallest size."""

import ast
import re
import shutil

import nbformat
import pandas as pd
import papermill
import pytest

from vsmask_core.cli import main
from vsmask_core.errors import VSMaskError
from vsmask_core.study.report.publishing import publish
from vsmask_core.study.report.writing import SOUNDS, sound_path
from vsmask_core.study.running.course import publish_course, read_notebook
from vsmask_core.study.running.notebooks import NOTEBOOKS_DIR, run_notebooks
from vsmask_core.study.running.results import read_record, read_table, write_record
from vsmask_core.study.running.run import Run, public_name

NOTEBOOKS = sorted(NOTEBOOKS_DIR.glob("*.ipynb"))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    small = {"speakers": "2", "clips": "1", "fit_steps": "5", "whisper": "openai/whisper-tiny"}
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
    # A folded cell still shows its first line.
    solutions = [cell.source for cell in cells if "solution" in cell.metadata.get("tags", [])]
    assert all(re.match(r"# Solution \d\n", source) for source in solutions)


def test_a_students_copies_lack_the_solutions_and_nothing_else(tmp_path):
    assert main(["notebooks", str(tmp_path), "--student"]) == 0
    for path in NOTEBOOKS:
        wanted = [cell for cell in read_notebook(path).cells if not cell.source.startswith("# Solution")]
        assert read_notebook(tmp_path / path.name).cells == wanted


def test_a_handout_has_no_solutions_and_asks_nothing_of_the_network(finished):
    page = (finished / "notebooks" / "01_method.html").read_text("utf-8")
    assert "<math" in page and "Exercises" in page
    assert "Solution" not in page and "$$" not in page
    assert not re.search(r'src="(?!data:)|<link|@import', page)


def test_the_published_course_is_small_and_names_no_local_path(finished, tmp_path):
    publish_course(finished, tmp_path)
    publish_course(finished, tmp_path)
    texts = [(tmp_path / "course" / path.name).read_text("utf-8") for path in NOTEBOOKS]
    assert "data:audio/mpeg" in texts[0]
    assert not any(word in text for text in texts for word in ("audio/wav", str(finished.parent)))
    shutil.copy(NOTEBOOKS[0], tmp_path / "course")
    with pytest.raises(VSMaskError, match="not VSMask's"):
        publish_course(finished, tmp_path)


def test_notebooks_with_peoples_speech_are_not_published(tmp_path):
    write_record(tmp_path, {"method": {"corpus": "demo"}, "attacks": {"corpus": "librispeech"}})
    with pytest.raises(VSMaskError, match="people's speech"):
        publish_course(tmp_path, tmp_path / "reports")


def test_only_takes_the_names_of_notebooks(tmp_path):
    with pytest.raises(VSMaskError, match="no notebook 'atacks'"):
        run_notebooks("demo", tmp_path / "run", {}, "method,atacks")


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
        ".mp3",
    }
    shipped = {sound_path(title).read_bytes() for title in SOUNDS}
    assert {path.read_bytes() for path in (tmp_path / "reports").rglob("*.mp3")} == shipped
    assert (tmp_path / "reports" / "report.html").read_text("utf-8").count("<audio") == len(shipped)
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
    given = {"plugins": "mine.py", "out_dir": "run", "full_grid": "false", "clips": 1, "fit_steps": 5}
    papermill.execute_notebook(NOTEBOOKS[2], tmp_path / "out.ipynb", given, cwd=tmp_path)
    for table in ("verification", "verification_paired", "verification_unseen", "verification_by_sex"):
        assert "tremolo" in set(pd.read_csv(tmp_path / "run" / "tables" / f"{table}.csv")["condition"])
    assert read_record(tmp_path / "run")["verification"]["parameters"]["full_grid"] is False
