"""Listing the files of a corpus."""

from pathlib import Path

from vsmask_core.errors import VSMaskError
from vsmask_core.media.audio import visible_files


def corpus_files(root: Path) -> list[Path]:
    """The files under `root`, sorted, but for hidden ones. Links count: corpora often lie on other disks."""
    if not root.is_dir():
        raise VSMaskError(f"There is no folder at {root}. Give the folder that holds the unpacked corpus.")
    return visible_files(root, follow_links=True)
