"""Downloading and unpacking the corpora. An interrupted run carries on where it stopped."""

import hashlib
import shutil
import tarfile
import time
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import IO

import requests
from filelock import FileLock
from tqdm import tqdm

from vsmask_core.errors import VSMaskError
from vsmask_core.storage import cache_dir

CHUNK_BYTES = 1 << 16
TIMEOUT_S = 60
RETRY_PAUSE_S = 2.0
ATTEMPTS_WITHOUT_PROGRESS = 3


@dataclass(frozen=True)
class Archive:
    corpus: str
    url: str
    checksum: str  # "algorithm:digest", in the algorithm that its publisher chose


def _librispeech(resource: int, name: str, md5: str) -> tuple[str, Archive]:
    url = f"https://www.openslr.org/resources/{resource}/{name}.tar.gz"
    return name, Archive("librispeech", url, f"md5:{md5}")


ARCHIVES = dict(
    [
        _librispeech(12, "test-clean", "32fa31d27d2e1cad72775fee3f4849a9"),
        _librispeech(12, "dev-clean", "42e2234ba48799c1f50f24a7926300a1"),
        _librispeech(12, "train-clean-100", "2a93770f6d5c6c964bc36631d331a522"),
        _librispeech(31, "train-clean-5", "5df7d4e78065366204ca6845bb08f490"),
    ],
    vctk=Archive(
        "vctk",
        "https://datashare.ed.ac.uk/bitstream/handle/10283/3443/VCTK-Corpus-0.92.zip",
        "sha256:f96258be9fdc2cbff6559541aae7ea4f59df3fcaf5cf963aae5ca647357e359c",
    ),
)


def download(name: str, root: Path | None = None) -> Path:
    """Unpack the archive `name` into `root / name` unless it is there, and return `root`.

    The default root is its corpus's folder in the cache. `root / name` appears only once it is whole: until
    then, the work lies beside it under hidden names, which the corpus readers skip.
    """
    if name not in ARCHIVES:
        raise VSMaskError(f"There is no archive {name!r}. Choose from: {', '.join(ARCHIVES)}.")
    archive = ARCHIVES[name]
    root = root or cache_dir() / "corpora" / archive.corpus
    finished, partial, unpacking = root / name, root / f".{name}.download", root / f".{name}.unpacking"
    if finished.is_dir():  # Before the lock, so that a finished corpus may be read-only.
        return root
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / f".{name}.lock"):
        if not finished.is_dir():
            _fetch(archive.url, partial)
            _verify(archive, partial)
            if unpacking.exists():
                shutil.rmtree(unpacking)
            _unpack(archive, partial, unpacking)
            unpacking.rename(finished)
            partial.unlink()
    return root


def _fetch(url: str, partial: Path) -> None:
    """Complete `partial`, reconnecting for as long as that brings more of it."""
    partial.touch()
    most_bytes, failures = partial.stat().st_size, 0
    while True:
        try:
            return _fetch_rest(url, partial)
        except requests.RequestException as error:
            held_bytes = partial.stat().st_size
            failures = 0 if held_bytes > most_bytes else failures + 1
            most_bytes = max(most_bytes, held_bytes)
            if failures == ATTEMPTS_WITHOUT_PROGRESS:
                cause = (
                    type(error).__name__ if error.response is None else f"HTTP {error.response.status_code}"
                )
                raise VSMaskError(
                    f"Cannot download {url} ({cause}). Run again to resume, or give a local folder."
                ) from error
            time.sleep(RETRY_PAUSE_S)


def _fetch_rest(url: str, partial: Path) -> None:
    held_bytes = partial.stat().st_size
    # Offsets count the bytes of the file itself, so the server must not compress it again.
    headers = {"Range": f"bytes={held_bytes}-", "Accept-Encoding": "identity"}
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_S) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # Nothing is left to send; the checksum decides whether the file is right.
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            held_bytes = 0
        length = response.headers.get("Content-Length")
        total_bytes = held_bytes + int(length) if length else None
        with (
            partial.open("ab" if held_bytes else "wb") as file,
            tqdm(
                desc=url.rpartition("/")[2], initial=held_bytes, total=total_bytes, unit="B", unit_scale=True
            ) as bar,
        ):
            for chunk in response.iter_content(CHUNK_BYTES):
                bar.update(file.write(chunk))


def _verify(archive: Archive, partial: Path) -> None:
    algorithm, expected = archive.checksum.split(":")
    with partial.open("rb") as file:
        found = hashlib.file_digest(file, algorithm).hexdigest()
    if found != expected:
        partial.unlink()
        raise VSMaskError(
            f"The download from {archive.url} had the wrong checksum and was deleted. Run again."
        )


def _regular_files(archive: Archive, path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """Each file's name and content. Links, devices and permissions are never reproduced."""
    if archive.url.endswith(".zip"):
        with zipfile.ZipFile(path) as zipped:
            yield from (
                (entry.filename, zipped.open(entry)) for entry in zipped.infolist() if not entry.is_dir()
            )
    else:
        with tarfile.open(path, "r|gz") as tar:
            for member in tar:
                if member.isfile() and (content := tar.extractfile(member)):
                    yield member.name, content


def _unpack(archive: Archive, path: Path, folder: Path) -> None:
    # One loop for tar and zip files, which writes plain files only.
    folder = folder.resolve()
    for name, content in tqdm(_regular_files(archive, path), desc="unpacking", unit=" files"):
        target = (folder / name).resolve()
        if not target.is_relative_to(folder):
            raise VSMaskError(
                f"{archive.url} would write {name!r} outside its folder, so it was not unpacked."
            )
        target.parent.mkdir(parents=True, exist_ok=True)
        with content, target.open("wb") as file:
            shutil.copyfileobj(content, file)
