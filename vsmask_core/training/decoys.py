"""The voices that a fit may pull toward. They are synthetic, so no real person is imitated."""

from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from vsmask_core.media.audio import find_audio, read_speech

VOICES_DIR = Path(__file__).parents[1] / "voices"


@cache
def decoy_voices() -> dict[str, Tensor]:
    """Each decoy's speech at 16 kHz, (samples,), by name. Callers share it, and leave it as it is."""
    folders = sorted(VOICES_DIR.glob("decoy_*"))
    return {
        folder.name: torch.cat([read_speech(path) for path in find_audio([folder])]) for folder in folders
    }
