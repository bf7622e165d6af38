"""Reading and writing the files of a results folder: a run's, or the committed `reports/`."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock
from matplotlib.figure import Figure

from vsmask_core.errors import VSMaskError
from vsmask_core.storage import atomic_path
from vsmask_core.study.cache import PACKAGE_DIR
from vsmask_core.study.display.pages import HEAD

FORMAT_VERSION = 1
RECORD = Path("results", "record.json")
FOLDERS = ("results", "figures", "tables", "notebooks")
TITLE = "Does VSMask stop voice cloning?"
#: The report's pages, and how one begins that this version or an earlier one wrote.
PAGES = {
    "README.md": (f"# {TITLE}\n", "# Results\n\nAll figures are from this reimplementation"),
    "report.html": (f"{HEAD}<title>VSMask: results</title>",),
}
#: A speaker may be called 007 or NA, and must stay so.
NAME_COLUMNS = ("experiment", "speaker", "clip", "method", "trained_on", "cloner", "attack", "verifier")
#: The start of a cell that a spreadsheet would run, or of one that looks guarded already.
FORMULA = r"'*(?:[=@\t\r]|[+-](?![\d.]+(?:e[+-]?\d+)?(?: \w+)?$))"


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What an experiment ran on: the part of its entry in `record.json` that `Run.bench` fills in."""

    corpus: str
    corpus_sha256: str
    speakers: int
    clips: int
    verifier: str
    verifier_sha256: str
    threshold: float
    equal_error_rate: float
    shipped_weights_sha256: dict[str, str]
    parameters: dict[str, Any]
    plugins_sha256: dict[str, str] = field(default_factory=dict)
    #: What the default preset aimed at. Version 0.1 did not record it.
    default_aim: str = "decoy"


@dataclass(frozen=True, kw_only=True)
class Facts:
    """The rest of the entry. Each experiment adds the fields that its section of the report needs."""

    #: The length that every fit was cut to, or 0.
    fit_steps: int = 0


def bundled_folder(name: str) -> Path:
    """`notebooks` or `reports`. A wheel carries it inside the package, and a checkout beside it."""
    return PACKAGE_DIR / name if (PACKAGE_DIR / name).is_dir() else PACKAGE_DIR.parent / name


def locked(folder: Path) -> FileLock:
    """Held while a folder's files change, since two commands may add to one run."""
    return FileLock(folder.resolve() / ".vsmask.lock", is_singleton=True)


def require_ours(folder: Path) -> None:
    """Refuse a folder where writing results would replace somebody's files."""
    foreign = [name for name in FOLDERS if any(path.is_file() for path in (folder / name).rglob("[!.]*"))]
    # Asked second, since another command may just have made the folder a run's.
    if (folder / RECORD).exists():
        read_record(folder)
        foreign = []
    for name, start in PAGES.items():
        page = folder / name
        if page.exists() and not page.read_text("utf-8-sig", "replace").startswith(start):
            foreign.append(name)
    if foreign:
        raise VSMaskError(
            f"{folder} holds other files, which VSMask would replace: {', '.join(foreign)}. "
            "Move them, or choose another folder."
        )


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, "utf-8", newline="\n")


def read_record(folder: Path) -> dict[str, dict[str, Any]]:
    """Each experiment's entry, by its name."""
    if not (folder / RECORD).is_file():
        raise VSMaskError(
            f"{folder} holds no results. Give a folder that `vsmask demo` or `vsmask study` wrote."
        )
    try:
        record = json.loads((folder / RECORD).read_text("utf-8-sig"))
        if record["version"] > FORMAT_VERSION:
            raise VSMaskError(f"{folder} comes from a newer VSMask. Upgrade VSMask to read it.")
        return record["experiments"]
    except (ValueError, KeyError, TypeError) as error:
        raise VSMaskError(f"{folder / RECORD} is damaged or is not VSMask's. Restore or move it.") from error


def write_record(folder: Path, experiments: dict[str, dict[str, Any]]) -> None:
    write_text(
        folder / RECORD, json.dumps({"version": FORMAT_VERSION, "experiments": experiments}, indent=1) + "\n"
    )


def as_csv(table: pd.DataFrame) -> str:
    """People name speakers and systems, so a cell that would be a formula gets an apostrophe."""

    def guarded(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and re.match(FORMULA, cell) else cell

    return table.map(guarded).to_csv(index=False, float_format="%.6g", lineterminator="\n")


def read_table(
    folder: Path, name: str, experiment: str | None = None, *, as_text: bool = False
) -> pd.DataFrame:
    path = folder / "results" / f"{name}.csv"
    try:
        types: Any = str if as_text else dict.fromkeys(NAME_COLUMNS, str)
        table = pd.read_csv(path, dtype=types, keep_default_na=False, na_values=[""])
        owners = table["experiment"]
    except (ValueError, KeyError) as error:
        raise VSMaskError(
            f"{path} is not as VSMask wrote it. If a spreadsheet saved it, perhaps with semicolons, "
            "restore it or save it as UTF-8 with commas and decimal points."
        ) from error
    return (table if experiment is None else table[owners == experiment]).replace(
        rf"^'(?={FORMULA})", "", regex=True
    )


def replace_rows(folder: Path, name: str, experiment: str, rows: pd.DataFrame) -> None:
    """Make `rows` the experiment's in `results/<name>.csv`. Those of the others keep their very text."""
    path = folder / "results" / f"{name}.csv"
    rows = rows.assign(experiment=experiment)[
        ["experiment", *rows.columns.drop("experiment", errors="ignore")]
    ]
    if path.exists():
        earlier = read_table(folder, name, as_text=True)
        rounded = rows.map(lambda cell: f"{cell:.6g}" if isinstance(cell, float) else str(cell), "ignore")
        rows = pd.concat([earlier[earlier["experiment"] != experiment], rounded])
    write_text(path, as_csv(rows))


def save_figure(folder: Path, name: str, figure: Figure) -> None:
    # Without its date, a redrawn PDF equals the committed one.
    for suffix, stamp in (("png", {}), ("pdf", {"CreationDate": None})):
        with atomic_path(folder / "figures" / f"{name}.{suffix}") as partial:
            figure.savefig(partial, dpi=130, metadata=stamp)
