"""Where downloads are cached, and how files are written so that none is lost or left half done."""

import hashlib
import os
import secrets
import shutil
import unicodedata
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from vsmask_core.errors import VSMaskError

PARTIAL = ".vsmask-partial-"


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


def cannot_write(target: Path, error: OSError) -> VSMaskError:
    return VSMaskError(f"Cannot write {target}: {error.strerror}. Free some space, or choose another place.")


def portable_name(path: Path) -> str:
    """Equal for two names that are one file on a disk that ignores case, as those of macOS and Windows do."""
    return unicodedata.normalize("NFC", path.name).casefold()


@contextmanager
def _locked(lock: Path) -> Iterator[Path]:
    """Yield the path that `lock` guards, with nothing there before or after. Raises `Timeout` if held."""
    partial = lock.with_suffix("")

    def clear() -> None:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)

    # The system frees the lock of a process that is killed, which is how its leavings are told.
    with FileLock(lock, timeout=0):
        try:
            clear()
            yield partial
        finally:
            clear()
            with suppress(OSError):  # Windows cannot remove an open file
                lock.unlink()


def sweep(folder: Path) -> None:
    """Remove what killed commands left half written in `folder`."""
    for lock in folder.glob(f"{PARTIAL}*.lock"):
        with suppress(OSError), _locked(lock):
            pass


@contextmanager
def claimed(target: Path, *, swept: bool = False) -> Iterator[Path]:
    """Keep other commands off `target`, and yield a free, hidden path beside it, for a file or a folder.

    Whatever lies there when the block ends is removed, or after a kill by the next claim in that folder.
    One who makes many claims in a folder can `sweep` it once and say that it is `swept`.
    """
    digest = hashlib.sha256(os.fsencode(portable_name(target))).hexdigest()[:16]
    with ExitStack() as stack:
        try:
            for folder in reversed([folder for folder in target.parents if not folder.is_dir()]):
                folder.mkdir(exist_ok=True)
                stack.callback(_remove_if_empty, folder)
            if not swept:
                sweep(target.parent)
            partial = stack.enter_context(_locked(target.with_name(f"{PARTIAL}{digest}.lock")))
        except Timeout:
            raise VSMaskError(
                f"Another command is writing {target}. Wait, or choose another output."
            ) from None
        except OSError as error:
            raise cannot_write(target, error) from error
        yield partial


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def _replacing(path: Path, partial: Path, private: bool) -> Iterator[Path]:
    try:
        partial.touch(mode=0o600 if private else 0o666, exist_ok=False)
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def atomic_path(path: Path, *, private: bool = False) -> AbstractContextManager[Path]:
    """Yield an empty file beside `path`, with its suffix, that replaces `path` if the block succeeds.

    A `private` file is readable by its owner only, from its first byte. Of several writers the last wins,
    which suits a cache. A command's output needs `new_file`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    return _replacing(path, path.with_name(f".partial-{secrets.token_hex(6)}{path.suffix}"), private)


@contextmanager
def new_file(
    target: Path,
    inputs: set[tuple[int, int] | None],
    overwrite: bool,
    *,
    private: bool = False,
    swept: bool = False,
) -> Iterator[Path]:
    """Claim and check `target`, and yield an empty file, without a suffix, that becomes it on success."""
    with claimed(target, swept=swept) as partial:
        check_target(target, inputs, overwrite)
        with _replacing(target, partial, private):
            yield partial
            # Another program may have saved a file there in the meantime.
            check_target(target, inputs, overwrite)
