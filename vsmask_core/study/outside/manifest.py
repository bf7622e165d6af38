"""An export's two lists: `manifest.csv` for the outside program, and `export.json` for scoring."""

import csv
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from vsmask_core.errors import VSMaskError
from vsmask_core.spreadsheets import Row, read_rows

VERSION = 1
MANIFEST_NAME, KEY_NAME = "manifest.csv", "export.json"
# Every cell is a name that we made up, so a spreadsheet finds no date, fraction or formula to rewrite.
COLUMNS = ("version", "id", "method", "reference", "reference_text", "source", "text", "defender")
KEY_FIELDS = {"corpus", "corpus_folder", "corpus_sha256", "seed", "speakers", "clips", "fit_steps"}
KEY_FIELDS |= {"methods", "rows", "files"}

#: The contents of `export.json`. Its `rows` are the manifest's, with each one's `speaker` and `clip`.
Key = dict[str, Any]


def write_lists(folder: Path, key: Key) -> None:
    with (folder / MANIFEST_NAME).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, (*COLUMNS, "attack"), extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(key["rows"])
    (folder / KEY_NAME).write_text(json.dumps({"version": VERSION} | key, indent=1) + "\n", "utf-8")


def read_key(folder: Path) -> Key:
    path = folder / KEY_NAME
    if not path.is_file():
        raise VSMaskError(f"{folder} holds no {KEY_NAME}. Give the folder that `vsmask export` wrote.")
    try:
        key = json.loads(path.read_text("utf-8-sig"))
        if key["version"] > VERSION:
            raise VSMaskError(f"{folder} comes from a newer VSMask. Upgrade VSMask to read it.")
        key["rows"] = [{"attack": "none"} | row for row in key["rows"]]  # the first exports had no attacks
        return {field: key[field] for field in KEY_FIELDS}
    except (ValueError, KeyError, TypeError) as error:
        raise VSMaskError(f"{path} was edited or damaged. Copy or export it again.") from error


def read_manifest(path: Path) -> Iterator[tuple[int, Row]]:
    """Each row after its line number."""
    # Our own cells are ASCII, so the encoding of someone's notes does not matter.
    for line, cells in read_rows(path, COLUMNS, errors="replace"):
        row = {column: cell.lower().replace("\\", "/") for column, cell in cells.items()}
        # A column that was formatted as numbers comes back with decimals.
        row["version"] = re.sub(r"^0+|[.,]0+$", "", row["version"])
        if row["id"] or row["reference"]:
            yield line, row


def check_manifest(path: Path, exported: Sequence[Row]) -> None:
    """Refuse a row that was not exported: a clone made from the wrong reference would look defended."""
    by_id = {row["id"]: row for row in exported}
    try:
        for line, row in read_manifest(path):
            known = by_id.get(row["id"], {})
            if column := next((c for c in ("id", *COLUMNS) if row[c] != known.get(c, "").lower()), None):
                raise VSMaskError(
                    f"{path}, line {line}: {column} was not exported as {row[column]!r}. "
                    "Was one column sorted alone? Export again, and remake the audio from the new manifest."
                )
    except FileNotFoundError as error:
        raise VSMaskError(f"{path} is missing. Copy or export it again.") from error
