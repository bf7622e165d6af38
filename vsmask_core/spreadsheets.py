"""Reading a CSV file as people type it and spreadsheets save it."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from vsmask_core.errors import VSMaskError

DELIMITERS = ",;\t|"
Row = dict[str, str]


def read_rows(
    path: Path,
    columns: Sequence[str],
    *,
    synonyms: Mapping[str, str] | None = None,
    errors: str = "strict",
    strict_quotes: bool = False,
) -> Iterator[tuple[int, Row]]:
    """The stripped cells of `columns` in each row, after its line number. `errors` is as for `open`.

    Columns may be in any order, with notes above or beside them. Empty rows and repeated headers go.
    """

    def names(titles: Sequence[str]) -> list[str]:
        plain = ("_".join(title.lower().split()) for title in titles)
        return [(synonyms or {}).get(name, name) for name in plain]

    try:
        with path.open(encoding="utf-8-sig", errors=errors, newline="") as file:
            lines = file.readlines()
    except UnicodeDecodeError:
        raise VSMaskError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None

    start, reader, nearest = 0, None, list(columns)
    try:
        # Each line is tried alone, so that a stray quote in a note cannot swallow the header.
        for start, delimiter in ((number, d) for number in range(1, len(lines) + 1) for d in DELIMITERS):
            header = names(next(csv.reader([lines[start - 1]], delimiter=delimiter, skipinitialspace=True)))
            nearest = min(nearest, [column for column in columns if header.count(column) != 1], key=len)
            if not nearest:
                break
        else:
            if len(nearest) == len(columns):
                raise VSMaskError(f"{path} has no header row with the columns {', '.join(columns)}.")
            raise VSMaskError(f"{path} needs a header row with exactly one column {nearest[0]}.")
        reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=strict_quotes)
        for cells in reader:
            named = dict(zip(header, cells, strict=False))
            row = {column: named.get(column, "").strip() for column in columns}
            if any(row.values()) and names(list(row.values())) != list(columns):
                yield start + reader.line_num, row
    except csv.Error as error:
        line = start + (reader.line_num if reader else 0)
        raise VSMaskError(f"{path}, line {line}: {error}. Mend it, or export it again.") from None
