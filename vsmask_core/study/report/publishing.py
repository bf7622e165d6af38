"""Copying a run's results to the folder that is committed."""

import logging
import shutil
import tempfile
from pathlib import Path

from vsmask_core.errors import VSMaskError
from vsmask_core.study.experiments import ablations
from vsmask_core.study.report.writing import write_report
from vsmask_core.study.running.results import PAGES, RECORD, locked, read_record, require_ours


def _files(folder: Path) -> set[Path]:
    """The results, figures and tables. The notebooks hold speech, and are not among them."""
    paths = (path for part in ("results", "figures", "tables") for path in (folder / part).rglob("[!.]*"))
    return {path.relative_to(folder) for path in paths if path.is_file()}


def publish(run: Path, to: Path) -> None:
    """Replace the tables, figures and report in `to` with a run's. Any other file there stays."""
    record = read_record(run)
    if run.resolve() == to.resolve():
        raise VSMaskError(f"{run} is the folder to publish to. Give a run's folder, such as one under runs/.")
    require_ours(to)
    published, offered = (
        {name for name, entry in each.items() if entry.get("tables")}
        for each in (read_record(to) if (to / RECORD).exists() else {}, record)
    )
    if lost := ", ".join(sorted(published - offered or ablations.held(to) - ablations.held(run))):
        raise VSMaskError(f"{run} lacks {lost}, which {to} holds. Finish the run, or empty {to}.")
    to.mkdir(parents=True, exist_ok=True)
    # Everything is copied before anything is replaced, so a full disk loses nothing.
    with locked(run), tempfile.TemporaryDirectory(dir=to, prefix=".publishing-") as staging:
        write_report(run)
        files = [*_files(run), *map(Path, PAGES)]
        copies = [
            Path(shutil.copy(run / file, Path(staging, str(number)))) for number, file in enumerate(files)
        ]
        for file, copy in zip(files, copies, strict=True):
            (to / file).parent.mkdir(parents=True, exist_ok=True)
            copy.replace(to / file)
    if kept := sorted(map(str, _files(to) - _files(run))):
        logging.getLogger(__name__).warning("%s keeps files that the run lacks: %s.", to, ", ".join(kept))
