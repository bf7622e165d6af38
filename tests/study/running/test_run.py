"""A run's folder: who may write to it, and what becomes of all that is saved there."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vsmask_core.cli import main
from vsmask_core.errors import VSMaskError
from vsmask_core.study import Run, write_report
from vsmask_core.study.display.plots import new_figure
from vsmask_core.study.report.publishing import publish
from vsmask_core.study.running import run as run_module
from vsmask_core.study.running.parameters import converted, settle
from vsmask_core.study.running.results import Facts, read_record, read_table, replace_rows

RELEASED = Path(__file__).parents[2] / "released" / "study" / "run"


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "released")


def test_a_run_of_the_first_release_redraws_and_takes_more(released):
    before = read_table(released, "trials")
    Run("mine", str(released)).save_table("trials", before.assign(method="my_echo"))
    report = write_report(released).read_text("utf-8")
    assert all(text in report for text in ("Outside cloner `copier`", "0.953", "0.414", "0.958", "my_echo"))
    assert "those that ship" not in report
    pd.testing.assert_frame_equal(read_table(released, "trials", "outside_copier"), before)


def test_whatever_is_saved_is_in_the_report(released):
    run = Run("mine", str(released))
    run.save_table("notes", pd.DataFrame({"idea": ["a longer echo"]}))
    run.save_table("many", pd.DataFrame({"number": range(100)}))
    run.save_figure("my sketch", new_figure()[0])
    report = write_report(released).read_text("utf-8")
    assert all(
        text in report for text in ("a longer echo", "`results/many.csv`: 100", "(figures/my%20sketch.png)")
    )


def test_a_readers_rows_join_the_experiments_and_a_rerun_leaves_none_stale(tmp_path):
    run, ours, mine = Run("one", str(tmp_path)), pd.DataFrame({"a": [1]}), pd.DataFrame({"a": [2]})
    run.save_table("early", mine)
    run.save(Facts(), trials=ours)
    for rows in (mine, pd.concat([ours, mine])):
        run.save_table("trials", rows)
        assert read_table(tmp_path, "trials")["a"].tolist() == [1, 2]
    assert read_record(tmp_path)["one"]["tables"] == ["early", "trials"]
    Run("one", str(tmp_path)).save(Facts(), trials=ours)
    assert read_table(tmp_path, "early").empty


def test_commands_that_share_a_run_lose_nothing(tmp_path):
    def save(name):
        for _ in range(3):
            Run(name, str(tmp_path)).save(Facts(), trials=pd.DataFrame({"speaker": [name]}))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(save, "abcd"))
    assert sorted(read_table(tmp_path, "trials")["speaker"]) == sorted(read_record(tmp_path)) == list("abcd")


@pytest.mark.parametrize(
    "name", ["README.md", "report.html", "figures/a.png", "notebooks/a", "results/record.json"]
)
@pytest.mark.parametrize("command", ["demo --out", "study --out", "figures", "publish RUN --to"])
def test_a_file_of_the_users_is_never_replaced(released, tmp_path, capsys, command, name):
    mine = tmp_path / "mine" / name
    mine.parent.mkdir(parents=True)
    mine.write_text("{}")
    assert (
        main(
            [*(str(released) if word == "RUN" else word for word in command.split()), str(tmp_path / "mine")]
        )
        == 1
    )
    assert capsys.readouterr().err.count("\n") == 1
    assert [path.read_text() for path in (tmp_path / "mine").rglob("*") if path.is_file()] == ["{}"]


def test_the_users_files_inside_a_run_are_spared_too(released, tmp_path):
    publish(released, to := tmp_path / "reports")
    (to / "figures" / "poster.svg").write_text("mine")
    publish(released, to)
    (to / "README.md").write_text("mine")
    for write in (
        write_report,
        lambda folder: publish(released, folder),
        lambda folder: Run("a", str(folder)),
    ):
        with pytest.raises(VSMaskError, match=r"README\.md"):
            write(to)
    assert (to / "README.md").read_text() == (to / "figures" / "poster.svg").read_text() == "mine"


def test_results_saved_with_semicolons_get_one_line(released, capsys):
    read_table(released, "trials").to_csv(
        released / "results" / "trials.csv", sep=";", decimal=",", index=False
    )
    assert main(["figures", str(released)]) == 1
    assert "semicolons" in capsys.readouterr().err


@given(
    name=st.text("=+-@'1.eA(", min_size=1, max_size=4) | st.sampled_from(["007", "NA", "True", "=A1", "'=A1"])
)
def test_a_name_comes_back_as_it_was_and_is_no_formula(tmp_path_factory, name):
    folder = tmp_path_factory.mktemp("names")
    for experiment in ("one", "two"):
        replace_rows(
            folder,
            "trials",
            experiment,
            pd.DataFrame({"speaker": [name], "method": [name], "score": [-1e-7]}),
        )
    assert read_table(folder, "trials").to_numpy().tolist() == [
        [e, name, name, -1e-7] for e in ("one", "two")
    ]
    for cell in pd.read_csv(folder / "results" / "trials.csv", dtype=str, keep_default_na=False)["speaker"]:
        assert cell[0] not in "=@" and not (cell[0] in "+-" and set(cell[1:]) - set("1.e+-"))


def test_the_pinned_packages_install_off_linux(monkeypatch):
    found = [
        SimpleNamespace(name=n, version=v)
        for n, v in {"torch": "2.14.1+cpu", "nvidia-cublas": "13", None: None}.items()
    ]
    monkeypatch.setattr(run_module.metadata, "distributions", lambda: found)
    assert (
        run_module._installed.__wrapped__() == 'nvidia-cublas==13; sys_platform == "linux"\ntorch==2.14.1\n'
    )


@pytest.mark.parametrize(
    ("kind", "given", "value"),
    [
        ("bool", "false", False),
        ("bool", "TRUE", True),
        ("int", "3", 3),
        ("str", 2024, "2024"),
        ("list[float]", "[-15, 5]", [-15, 5]),
    ],
)
def test_a_parameter_is_read_as_its_type(kind, given, value):
    assert repr(converted("a", given, kind)) == repr(converted("a", value, kind)) == repr(value)


@pytest.mark.parametrize(
    ("kind", "given"), [("bool", "no"), ("bool", 2), ("int", 2.5), ("int", True), ("list[float]", -10)]
)
def test_a_parameter_of_another_type_is_refused(kind, given):
    with pytest.raises(VSMaskError, match="takes a value like"):
        converted("a", given, kind)


def test_a_students_own_variables_are_not_taken_for_parameters():
    notebook = ModuleType("notebook")
    notebook._ih = cells = [  # where IPython keeps the cells that it has run
        "before = 1",
        "full_grid: bool = False\nout_dir: str = ''",
        "full_grid = 'false'",
        "import os\nafter = 1",
    ]
    for cell in cells:
        exec(compile(cell, "cell", "exec", dont_inherit=True), vars(notebook))
    assert settle(notebook) == {"full_grid": False, "out_dir": ""}
    assert notebook.full_grid is False
