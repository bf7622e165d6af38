import csv
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vsmask_core.cli import main
from vsmask_core.errors import VSMaskError
from vsmask_core.listening.analysis import read_answers
from vsmask_core.listening.sheets import escaped, export_sheet, import_sheets, unescaped
from vsmask_core.listening.sitting import Sitting
from vsmask_core.listening.stimuli import check_sounds, load_study
from vsmask_core.listening.store import Changes

COMMENT = '=1+1;@SUM(A1), "é" <b>;"-2'


@pytest.fixture
def exported(make_study, take_study, tmp_path):
    """A listener who has finished, their export, and an unused copy of the study."""
    sitting = take_study(make_study("theirs"), comment=COMMENT)
    export_sheet(sitting.folder, tmp_path / "answers.csv")
    return sitting, tmp_path / "answers.csv", make_study("ours")


def stored(folder):
    return Sitting(folder).store.read_all()


def rewrite(path, change, **dialect):
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, **dialect).writerows(change(rows))


def edit(path, column, value):
    def change(rows):
        rows[1][rows[0].index(column)] = value
        return rows

    rewrite(path, change)


def test_importing_twice_adds_each_answer_once(exported):
    sitting, path, ours = exported
    assert import_sheets(ours, [path, path]) == Changes(new_answers=5)
    assert import_sheets(ours, [path]) == Changes()
    assert stored(ours) == stored(sitting.folder)
    assert stored(ours)[sitting.listener].comment == COMMENT


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_trip_through_a_spreadsheet_changes_nothing(exported, delimiter):
    sitting, path, ours = exported

    def change(rows):
        header, *body = ([f"{cell},00" if cell.isdecimal() else cell for cell in row[::-1]] for row in rows)
        header = [title.replace("_", " ").title() for title in header]
        return [["Our class"], [], [*header, "Notes"], *body[::-1], ["", ""], header, *body]

    rewrite(path, change, delimiter=delimiter)
    assert import_sheets(ours, [path]).new_answers == len(read_answers(path)) == 5
    assert stored(ours) == stored(sitting.folder)


@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_cell_is_a_formula_whichever_delimiter_a_spreadsheet_expects(exported, delimiter):
    cells = csv.reader(exported[1].read_text("utf-8-sig").splitlines(), delimiter=delimiter)
    assert not [cell for row in cells for cell in row if re.match(r'[\s"]*[=+\-@]', cell)]


@given(st.text("=+-@',;\"\t a"))
def test_escaping_is_undone_exactly(text):
    assert unescaped(escaped(text)) == text


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("stimulus_set", "s0123456789abcdef", "cannot be merged"),
        ("version", "2", "newer"),
        ("listener", "simulated-careful-0-0", "line 2: listener"),
        ("answer", "6", "line 2: answer"),
        ("position", "0", "line 2: position"),
        ("position", "6", "line 2: position"),
        ("condition", "other", "sorted alone"),
    ],
)
def test_a_faulty_file_is_refused_with_all_the_others(exported, tmp_path, column, value, cause):
    sitting, path, ours = exported
    export_sheet(sitting.folder, tmp_path / "good.csv")
    edit(path, column, value)
    with pytest.raises(VSMaskError, match=cause):
        import_sheets(ours, [tmp_path / "good.csv", path])
    assert stored(ours) == {}


def test_files_that_contradict_each_other_add_nothing(exported, tmp_path):
    sitting, path, ours = exported
    export_sheet(sitting.folder, tmp_path / "good.csv")
    edit(
        path,
        "answer",
        {"1": "2", "a": "b", "same_sure": "same_unsure"}[stored(sitting.folder)[sitting.listener].answers[1]],
    )
    with pytest.raises(VSMaskError, match="two answers at position 1"):
        import_sheets(ours, [tmp_path / "good.csv", path])
    assert stored(ours) == {}


def test_another_encoding_is_refused_with_the_remedy(exported):
    _, path, ours = exported
    path.write_text(path.read_text("utf-8-sig"), "cp1252")
    with pytest.raises(VSMaskError, match="CSV UTF-8"):
        import_sheets(ours, [path])


def test_a_withdrawal_travels_and_an_old_export_does_not_undo_it(exported, tmp_path, capsys):
    sitting, old, ours = exported
    new = tmp_path / "new.csv"
    for command in (
        ["import", ours, old],
        ["withdraw", sitting.folder, sitting.listener],
        ["export", sitting.folder, new],
        ["import", ours, new],
        ["import", ours, old],
    ):
        assert main(["listen", *map(str, command)]) == 0
    said = capsys.readouterr().out
    assert re.findall(r": (\d+)", said) == ["5", "5", "0", "0", "1", "5", "0"]
    assert "New withdrawals: 1. Answers deleted: 5." in said
    assert [(r.answers, r.comment, r.withdrawn) for r in stored(ours).values()] == [({}, None, True)]


def test_a_study_from_the_first_release_opens_whole(tmp_path):
    """Its three listeners are a script's: one finished, one stopped midway, and one withdrew."""
    folder = shutil.copytree(Path(__file__).parents[1] / "released" / "listening", tmp_path / "study")
    check_sounds(folder, load_study(folder))
    assert export_sheet(folder, tmp_path / "again.csv") == 7
    released = (folder / "answers.csv").read_text("utf-8-sig")
    assert (tmp_path / "again.csv").read_text("utf-8-sig") == released

    sitting = Sitting(folder)
    sitting.handle({"action": "resume", "secret": "midway"})
    sitting.handle({"action": "returning"})
    assert sitting.handle({"action": "volume", "played": ["A"]}).position == 3

    before = stored(folder)
    (folder / "responses.sqlite").unlink()
    assert import_sheets(folder, [folder / "answers.csv"]) == Changes(new_answers=7, new_withdrawals=1)
    assert stored(folder) == before


def test_the_commands_name_what_is_wrong(exported, tmp_path, capsys):
    _, path, ours = exported
    (ours / "link-token.txt").write_text("\n")
    for command, cause in (
        (["export", ours, path], "--overwrite"),
        (["export", ours, ours / "responses.sqlite", "--overwrite"], "end in .csv"),
        (["import", tmp_path, path], "holds no study.json"),
        (["import", ours, ours / "study.json"], "no header row with the columns version, stimulus_set"),
        (["withdraw", ours, "nobody"], "No listener"),
        (["serve", ours, "--port", 70_000], "no port"),
        (["serve", ours], "--new-link"),
    ):
        assert main(["listen", *map(str, command)]) == 1
        assert cause in capsys.readouterr().err
