"""Speaker encoders by name. Each is imported only when asked for, because SpeechBrain is slow to import."""

import os
from functools import partial
from pathlib import Path

from vsmask_core.errors import VSMaskError
from vsmask_core.seeding import generator, initialised
from vsmask_core.shipped import shipped_path
from vsmask_core.speakers.base import SpeakerEncoder
from vsmask_core.speakers.checkpoints import UnavailableEncoderError, locate, reading

PRETRAINED = ("campplus", "ecapa", "ge2e")
SHIPPED = ("surrogate_ecapa", "surrogate_resnet", "surrogate_frames", "surrogate_colour", "demo_judge")
NAMES = PRETRAINED + SHIPPED


def load_encoder(spec: str) -> SpeakerEncoder:
    """The frozen encoder for "name", or for "name=PATH" with its weights in that file or folder.

    A pretrained encoder's path can also come from `$VSMASK_CAMPPLUS`, `$VSMASK_ECAPA` or `$VSMASK_GE2E`.
    """
    name, _, location = spec.partition("=")
    if name not in NAMES:
        raise VSMaskError(f"There is no speaker encoder {name!r}. Choose from: {', '.join(NAMES)}.")
    if not location and name in PRETRAINED:
        location = os.environ.get(f"VSMASK_{name.upper()}", "")
    try:
        # Building its layers draws from the global generator, which another thread may have seeded.
        return initialised(
            partial(_load, name, Path(location).expanduser() if location else None), generator(0)
        )
    except UnavailableEncoderError as error:
        others = ", ".join(other for other in NAMES if other != name)
        raise VSMaskError(f"{error} Give its weights as {name}=PATH, or choose from: {others}.") from error


def _load(name: str, source: Path | None) -> SpeakerEncoder:
    match name:
        case "campplus":
            from vsmask_core.speakers.campplus import CamPlusPlus

            return CamPlusPlus.load(source)
        case "ecapa":
            from vsmask_core.speakers.ecapa import Ecapa

            return Ecapa.load(source)
        case "ge2e":
            from vsmask_core.speakers.ge2e import Ge2e

            return Ge2e.load(source)
        case _:
            from vsmask_core.speakers.compact import CompactEncoder

            path = locate(source or shipped_path(name), shipped_path(name).name)
            with reading(path, "a compact encoder's"):
                return CompactEncoder.load(path)
