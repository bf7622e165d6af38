"""Reading `speakers.csv`, as people type it and spreadsheets save it."""

import unicodedata
from collections.abc import Collection
from pathlib import Path

from vsmask_core.errors import VSMaskError
from vsmask_core.spreadsheets import read_rows
from vsmask_core.study.corpus.clips import UNKNOWN_SEX

SEXES = {"f": "F", "female": "F", "m": "M", "male": "M"} | dict.fromkeys(
    ["", "-", "na", "n/a", "other", "unknown"], UNKNOWN_SEX
)


def read_sexes(path: Path, speakers: Collection[str]) -> dict[str, str]:
    """The sex of each of `speakers` that the table lists."""
    listed: dict[str, str] = {}
    for line, row in read_rows(path, ("speaker", "sex"), synonyms={"gender": "sex"}):
        speaker, sex = row.values()
        if not speaker:
            continue
        if sex.lower() not in SEXES:
            raise VSMaskError(f"{path}, line {line}: the sex is {sex!r}. Write F or M, or leave it empty.")
        if listed.setdefault(_key(speaker), SEXES[sex.lower()]) != SEXES[sex.lower()]:
            raise VSMaskError(f"{path}, line {line}: {speaker!r} is listed again with another sex.")
    unlisted = sorted(speaker for speaker in speakers if _key(speaker) not in listed)
    unused = sorted(listed.keys() - {_key(speaker) for speaker in speakers})
    # Either alone is ordinary. Together they point to a misspelt name.
    if unlisted and unused:
        raise VSMaskError(
            f"{path} lists {unused[0]!r}, who has no folder, but omits the folder {unlisted[0]!r}. "
            "Make the names match."
        )
    return {speaker: listed[_key(speaker)] for speaker in speakers if speaker not in unlisted}


def _key(speaker: str) -> str:
    """Spreadsheets capitalise names and turn 007 into 7, and macOS splits accents from letters."""
    key = unicodedata.normalize("NFKC", speaker).casefold()
    return str(int(key)) if key.isdecimal() else key
