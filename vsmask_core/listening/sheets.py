"""Answers as CSV, which may have been through a spreadsheet on the way."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from vsmask_core.errors import VSMaskError
from vsmask_core.listening.design import ANSWERS, Study
from vsmask_core.listening.stimuli import load_study
from vsmask_core.listening.store import Changes, Responses, Store
from vsmask_core.spreadsheets import Row, read_rows
from vsmask_core.storage import atomic_path

SHEET_VERSION = 1
# No dates, fractions or booleans: spreadsheets rewrite those by locale.
COLUMNS = (
    *("version", "stimulus_set", "listener", "position", "trials", "task", "role", "condition"),
    *("speaker", "clip", "answer", "correct", "comment"),
)
FREE_TEXT = ("condition", "speaker", "clip", "comment")
# A spreadsheet that expects another delimiter starts a cell inside a field, so those places count too.
CELL_START, FORMULA_AHEAD = r"(^|[,;\t\r\n])", r"""(?=[\s"]*[=+\-@'])"""
LISTENER_ID = re.compile(r"p[0-9a-f]{24}")


def escaped(text: str) -> str:
    return re.sub(CELL_START + FORMULA_AHEAD, r"\1'", text)


def unescaped(text: str) -> str:
    return re.sub(f"{CELL_START}'{FORMULA_AHEAD}", r"\1", text)


def sheet_rows(study: Study, listeners: Mapping[str, Responses]) -> Iterator[Row]:
    """A row for each answer, joined with its key, and one for each comment and each withdrawal."""
    for listener, responses in listeners.items():
        base = dict.fromkeys(COLUMNS, "") | {"version": str(SHEET_VERSION), "stimulus_set": study.id}
        base["listener"] = listener
        for trial in study.schedule(listener):
            if answer := responses.answers.get(trial.position):
                yield base | {
                    "position": str(trial.position),
                    "trials": str(len(study.items)),
                    **{
                        key: getattr(trial.item, key)
                        for key in ("task", "role", "condition", "speaker", "clip")
                    },
                    "answer": answer,
                    "correct": ("yes" if answer in trial.expected else "no") if trial.expected else "",
                }
        if responses.comment:
            yield base | {"task": "comment", "comment": responses.comment}
        if responses.withdrawn:
            yield base | {"task": "withdrawn"}


def export_sheet(folder: Path, path: Path) -> int:
    """Write every stored answer, and count them."""
    study = load_study(folder)
    listeners = Store(folder, study.id).read_all()
    # Excel reads UTF-8 only after a byte order mark.
    with (
        atomic_path(path, private=True) as partial,
        partial.open("w", encoding="utf-8-sig", newline="") as file,
    ):
        writer = csv.DictWriter(file, COLUMNS)
        writer.writeheader()
        writer.writerows(
            r | {key: escaped(r[key]) for key in FREE_TEXT} for r in sheet_rows(study, listeners)
        )
    return sum(len(responses.answers) for responses in listeners.values())


def _cell(column: str, text: str) -> str:
    if column in FREE_TEXT:
        return unescaped(text)
    # A column that was formatted as numbers comes back with decimals.
    return re.sub(r"^0*(\d+)(?:[.,]0+)?$", r"\1", text.lower())


def _fault(row: Row) -> str | None:
    """The first column whose value no export has."""
    valid = {
        "version": row["version"] == str(SHEET_VERSION),
        "listener": bool(LISTENER_ID.fullmatch(row["listener"])),
        "task": row["task"] in (*ANSWERS, "comment", "withdrawn"),
    }
    if row["task"] in ANSWERS:
        valid |= {
            "trials": row["trials"].isdecimal(),
            "position": row["position"].isdecimal()
            and row["trials"].isdecimal()
            and 1 <= int(row["position"]) <= int(row["trials"]),
            "role": row["role"] in ("practice", "check", "test"),
            "answer": row["answer"] in ANSWERS[row["task"]],
            "correct": row["correct"] in ("yes", "no") or (row["role"] == "test" and row["task"] != "abx"),
        }
    return next((column for column, good in valid.items() if not good), None)


def read_sheet(path: Path) -> dict[int, Row]:
    """The rows by line number."""
    rows = {}
    # An open quote in a comment would swallow the answers below it.
    for line, cells in read_rows(path, COLUMNS, strict_quotes=True):
        row = {column: _cell(column, text) for column, text in cells.items()}
        if row["version"].isdecimal() and int(row["version"]) > SHEET_VERSION:
            raise VSMaskError(f"{path} comes from a newer VSMask. Upgrade VSMask to read it.")
        if column := _fault(row):
            raise VSMaskError(
                f"{path}, line {line}: {column} cannot be {row[column]!r}. Mend or delete the row."
            )
        rows[line] = row
    return rows


def _responses(study: Study, path: Path) -> dict[str, Responses]:
    schedule = cache(study.schedule)
    listeners: dict[str, Responses] = defaultdict(Responses)
    for line, row in read_sheet(path).items():
        if row["stimulus_set"] != study.id:
            raise VSMaskError(
                f"{path}, line {line}, answers stimulus set {row['stimulus_set']}, and this is {study.id}. "
                "Answers to different recordings cannot be merged: serve copies of one folder."
            )
        responses = listeners[row["listener"]]
        if row["task"] == "withdrawn":
            responses.withdrawn = True
        elif row["task"] == "comment":
            responses.comment = row["comment"]
        else:
            position = int(row["position"])
            asked = [trial.item for trial in schedule(row["listener"])[position - 1 : position]]
            if [(item.task, item.condition) for item in asked] != [(row["task"], row["condition"])]:
                raise VSMaskError(
                    f"{path}, line {line}, is not this listener's question at position {position}. "
                    "Was one column sorted alone? Export it again."
                )
            if responses.answers.setdefault(position, row["answer"]) != row["answer"]:
                raise VSMaskError(f"{path}, line {line}, contradicts an earlier row. Export it again.")
    return listeners


def import_sheets(folder: Path, paths: Sequence[Path]) -> Changes:
    """Merge all of the files, or none if any has a fault."""
    study = load_study(folder)
    batches = [_responses(study, path) for path in paths]
    return Store(folder, study.id).add(*batches)
