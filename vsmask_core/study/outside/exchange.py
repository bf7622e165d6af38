"""Writing audio for an outside system, and finding and reading what it made."""

from collections.abc import Collection
from pathlib import Path

import soundfile
from scipy import signal
from torch import Tensor

from vsmask_core.errors import VSMaskError
from vsmask_core.media.audio import as_pcm16, find_audio, read_speech
from vsmask_core.method.settings import FIT_RATE_HZ

SCORED = "scored"
SHORTEST_S = 0.5
SILENT_DBFS = -70
#: A vocoder or codec may add or drop a last frame.
MAX_LENGTH_CHANGE_S = 0.05
MAX_LAG_S = 0.003
ENVELOPE_S = 0.02


def write_input(folder: Path, name: str, content: Tensor | str) -> str:
    """Write text or 16 kHz (samples,) under `name`, and return that name."""
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, "utf-8")
    else:
        soundfile.write(path, (as_pcm16(content) * 32_768).short().numpy(), FIT_RATE_HZ, "PCM_16")
    return name


def find_returns(folder: Path, ids: Collection[str]) -> tuple[dict[str, Path], list[Path]]:
    """Each id's file, at any depth and in any case, and the recordings that match no id."""
    by_stem = {name.lower(): name for name in ids}
    found: dict[str, Path] = {}
    strays = []
    for path in find_audio([folder]):
        if (name := by_stem.get(path.stem.lower())) is None:
            strays.append(path)
        elif found.setdefault(name, path) != path:
            raise VSMaskError(f"{found[name]} and {path} both stand for {name}. Remove one.")
    if not found:
        raise VSMaskError(
            f"No recording in {folder} is named after an id of this export, as {next(iter(ids))}.wav would "
            "be. Check the names, and that the audio was made from this export."
        )
    return found, strays


def read_return(path: Path | None) -> tuple[str, Tensor | None]:
    """`SCORED` and 16 kHz (samples,), or why the clip counts as missing. A failure must not look defended."""
    if path is None:
        return "no file", None
    try:
        audio = read_speech(path)
    except VSMaskError, OSError:
        return "unreadable", None
    if len(audio) < SHORTEST_S * FIT_RATE_HZ:
        return "too short", None
    if audio.std() < 10 ** (SILENT_DBFS / 20):
        return "silent", None
    # A float file may exceed full scale, and clipping it to 16 bits would pass for protection.
    return SCORED, audio / audio.abs().max().clamp(min=1)


def in_step(raw: Tensor, protected: Tensor) -> bool:
    """Whether two clips (samples,) keep time closely enough for STOI, which aligns nothing."""
    if abs(len(protected) - len(raw)) > MAX_LENGTH_CHANGE_S * FIT_RATE_HZ:
        return False
    # By envelopes, because a defence may keep the timing and not the waveform.
    window = signal.windows.hann(round(ENVELOPE_S * FIT_RATE_HZ))
    first, second = (
        signal.fftconvolve((level - level.mean()).numpy(), window) for level in (raw.abs(), protected.abs())
    )
    lag_samples = signal.correlation_lags(len(second), len(first))[signal.correlate(second, first).argmax()]
    return bool(abs(lag_samples) <= MAX_LAG_S * FIT_RATE_HZ)
