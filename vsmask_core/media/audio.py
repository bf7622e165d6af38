"""Finding recordings, and reading them as the speech that models hear."""

import logging
import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vsmask_core.errors import VSMaskError
from vsmask_core.media.decoding import Samples, open_recording
from vsmask_core.method.settings import FIT_RATE_HZ

AUDIO_SUFFIXES = frozenset(
    {".wav", ".bwf", ".rf64", ".w64", ".aif", ".aifc", ".aiff", ".au", ".caf", ".sph", ".flac", ".ape", ".wv"}
    | {
        ".mp2",
        ".mp3",
        ".aac",
        ".ac3",
        ".m4a",
        ".m4b",
        ".ogg",
        ".oga",
        ".opus",
        ".weba",
        ".mka",
        ".amr",
        ".wma",
    }
    | {".mp4", ".m4v", ".mov", ".3gp", ".webm", ".mkv", ".avi", ".flv", ".m2ts", ".mts", ".mpg", ".wmv"}
)


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES


def real_path(path: Path) -> Path:
    """`Path.resolve`, but that raises for a link that leads to itself."""
    return Path(os.path.realpath(path))


def no_recordings(folder: Path) -> VSMaskError:
    return VSMaskError(f"{folder} holds no recordings. Give a folder with WAV, FLAC, MP3, M4A or Ogg files.")


def visible_files(folder: Path, *, follow_links: bool = False) -> list[Path]:
    """Every file at any depth, sorted, but for hidden ones such as `.DS_Store` and macOS's `._memo.wav`."""
    files, skipped = [], partial(logging.getLogger(__name__).warning, "Skipped the folder %s: %s.")
    for parent, folders, names in os.walk(
        folder, onerror=lambda error: skipped(error.filename, error.strerror), followlinks=follow_links
    ):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(parent, name) for name in folders):
            if not follow_links and os.path.islink(path):  # noqa: PTH114, as pathlib's raises without access
                skipped(path, "it is a link. Name it on its own")
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(files, key=lambda path: path.parts)


def find_audio(paths: Iterable[Path]) -> list[Path]:
    """The files named, and the recordings in the folders named, each once. A folder with none is an error."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise VSMaskError(f"There is no file or folder at {path}. Check the path.")
        files = [path]
        if path.is_dir():
            files = [file for file in visible_files(path) if is_audio(file)]
        if not files:
            raise no_recordings(path)
        for file in files:
            found.setdefault(real_path(file), file)
    return list(found.values())


def mixing_weights(covariance: np.ndarray) -> Samples:
    """The principal component of (channels, channels), as (channels,).

    For equal channels that is the mean. Unlike the mean, it keeps the voice and its level where a channel is
    inverted or silent.
    """
    weights = np.linalg.eigh(covariance).eigenvectors[:, -1]
    # An eigenvector's sign is arbitrary. Keep the polarity of the first channel that counts.
    leading = weights[np.abs(weights) > np.abs(weights).max() / 2][0]
    return (np.sign(leading) * weights / np.abs(weights).sum()).astype(np.float32)


def to_mono(samples: Samples) -> Samples:
    """Mix (samples, channels) along their principal component."""
    if samples.shape[1] == 1:
        return samples[:, 0]
    return samples @ mixing_weights(np.cov(samples, rowvar=False, bias=True))


def as_pcm16(audio: Tensor) -> Tensor:
    """Round to what a 16-bit file would hold."""
    return (audio * 32_768).round().clamp(-32_768, 32_767) / 32_768


def read_speech(path: Path) -> Tensor:
    """A whole recording as (samples,), float32 at 16 kHz."""
    with open_recording(Path(path)) as recording:
        chunks = list(recording.read(FIT_RATE_HZ))
    return torch.from_numpy(to_mono(np.concatenate(chunks)))
