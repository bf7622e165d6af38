"""Where downloads are cached, and how files are written so that none is lost or left half done."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from vsmask_core.errors import VSMaskError


def cache_dir() -> Path:
    """The folder for downloads and training state: `$VSMASK_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("VSMASK_CACHE") or platformdirs.user_cache_dir("vsmask"))


def file_identity(path: Path) -> tuple[int, int] | None:
    """Equal for two names of one file: links, or another case where the disk ignores case."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else None


def check_target(target: Path, inputs: set[tuple[int, int] | None], overwrite: bool) -> None:
    if not target.exists():
        return
    if file_identity(target) in inputs:
        raise VSMaskError(f"{target} is an input, and inputs are never overwritten. Choose another output.")
    if not target.is_file():
        raise VSMaskError(f"{target} is not a regular file. Choose another output.")
    if not overwrite:
        raise VSMaskError(f"{target} exists. Choose another output, or pass --overwrite.")


def check_writable(target: Path) -> None:
    """Find out before slow work, and without leaving a file or a folder behind."""
    nearest = next(folder for folder in target.absolute().parents if folder.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise cannot_write(target, error) from error


def cannot_write(target: Path, error: OSError) -> VSMaskError:
    return VSMaskError(f"Cannot write {target}: {error.strerror}. Free some space, or choose another place.")


@contextmanager
def atomic_path(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yield an empty file beside `path`, with its suffix, that replaces `path` if the block succeeds.

    A `private` file is readable by its owner only, from its first byte.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{secrets.token_hex(6)}{path.suffix}")
    try:
        partial.touch(mode=0o600 if private else 0o666, exist_ok=False)
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
