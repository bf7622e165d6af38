"""A stimulus set on disk: `study.json`, which is the answer key, and `audio/`."""

import hashlib
import io
import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from vsmask_core.errors import VSMaskError
from vsmask_core.listening.design import FORMAT_VERSION, Item, Study
from vsmask_core.listening.store import DATABASE_NAME
from vsmask_core.storage import atomic_path

KEY_NAME = "study.json"


def as_wav(samples: NDArray[np.int16], rate_hz: int) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, samples, rate_hz, format="WAV", subtype="PCM_16")
    return file.getvalue()


def sound_name(wav: bytes) -> str:
    return hashlib.sha256(wav).hexdigest()[:24]


def sound_path(folder: Path, name: str) -> Path:
    return folder / "audio" / f"{name}.wav"


def save_study(folder: Path, study: Study, wavs: Mapping[str, bytes]) -> None:
    """Write the set. One that has been served is never replaced by another, as its answers need its key."""
    if (folder / DATABASE_NAME).exists() and load_study(folder).id != study.id:
        raise VSMaskError(f"{folder} holds the answers to another stimulus set. Build in a new folder.")
    for name in study.sounds:
        with atomic_path(sound_path(folder, name)) as partial:
            partial.write_bytes(wavs[name])
    with atomic_path(folder / KEY_NAME, private=True) as partial:
        key = {"version": FORMAT_VERSION, "id": study.id} | asdict(study)
        partial.write_text(json.dumps(key, indent=1) + "\n", "utf-8")


def load_study(folder: Path) -> Study:
    path = folder / KEY_NAME
    if not path.is_file():
        raise VSMaskError(
            f"{folder} holds no {KEY_NAME}. Give the `listening` folder that notebook 13 wrote."
        )
    damaged = VSMaskError(f"{path} was edited or damaged. Copy it again from where it was built.")
    try:
        key = json.loads(path.read_text("utf-8"))
        if key["version"] > FORMAT_VERSION:
            raise VSMaskError(f"{path} comes from a newer VSMask. Upgrade VSMask to read it.")
        items = (
            Item(**item | {"sounds": tuple(item["sounds"]), "expected": tuple(item["expected"])})
            for item in key["items"]
        )
        study = Study(tuple(items), key["volume_sound"], key["seed"])
        if study.id != key["id"]:
            raise damaged
    except (ValueError, KeyError, TypeError) as error:
        raise damaged from error
    return study


def check_sounds(folder: Path, study: Study) -> None:
    for name in study.sounds:
        path = sound_path(folder, name)
        if not path.is_file() or sound_name(path.read_bytes()) != name:
            raise VSMaskError(f"{path} is missing or changed. Copy the whole stimulus set again.")


def presented(folder: Path, name: str) -> bytes:
    """The sound with fresh dither in its last bit, so that no checksum tells which sounds are equal."""
    samples, rate_hz = soundfile.read(sound_path(folder, name), dtype="int16")
    dithered = samples + np.random.default_rng().integers(-1, 2, len(samples))
    return as_wav(dithered.clip(-32_768, 32_767).astype(np.int16), rate_hz)
