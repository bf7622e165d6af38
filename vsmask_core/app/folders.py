"""Which files of a folder are protected, and where each one goes."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from vsmask_core.errors import VSMaskError
from vsmask_core.media.audio import is_audio, no_recordings, real_path, visible_files
from vsmask_core.media.formats import FORMATS
from vsmask_core.storage import file_identity, portable_name


def _skip(files: Sequence[Path], source: Path, reason: str) -> None:
    if files:
        names = ", ".join(str(file.relative_to(source)) for file in files[:5])
        more = f" and {len(files) - 5} more" if len(files) > 5 else ""
        logging.getLogger(__name__).warning("Skipped, as %s: %s%s.", reason, names, more)


def _refuse_collisions(plan: dict[Path, Path]) -> None:
    sources = defaultdict(list)
    for file, output in plan.items():
        sources[real_path(output.parent), portable_name(output)].append(file)
    for first, *others in sources.values():
        if others:
            raise VSMaskError(f"{first} and {others[0]} would both become {plan[first]}. Rename one of them.")


def plan_folder(source: Path, target: Path) -> dict[Path, Path]:
    """Each recording's target."""
    if file_identity(source) == file_identity(target) or target.is_file():
        raise VSMaskError(f"{source} is a folder, so the output must be another folder, not {target}.")
    files = visible_files(source)
    recordings = [file for file in files if is_audio(file)]
    if not recordings:
        raise no_recordings(source)
    if identity := file_identity(target):
        # Nothing tells an earlier run's output from an original.
        for folder in {folder for file in recordings for folder in file.relative_to(source).parents}:
            if file_identity(source / folder) == identity:
                raise VSMaskError(
                    f"{target} lies inside {source} and holds recordings, which count as inputs and are "
                    "never overwritten. Choose an output outside it."
                )
    plan = {}
    for file in recordings:
        name = file.relative_to(source)
        plan[file] = target / (name if file.suffix.lower() in FORMATS else f"{name}.wav")
    _refuse_collisions(plan)
    _skip([file for file in files if file not in plan], source, "not named like audio")
    return plan
