"""A profile: one speaker's fitted header and predictor, and the file that stores them."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from vsmask_core.errors import VSMaskError
from vsmask_core.method.bands import band_limits_db
from vsmask_core.method.header import Header
from vsmask_core.method.predictor import PREDICTORS
from vsmask_core.method.settings import Settings
from vsmask_core.storage import atomic_path

FORMAT = "vsmask-profile"
FORMAT_VERSION = 1


def _checksum(tensors: dict[str, Tensor], description: str) -> str:
    # safetensors checks its layout but not its values, and damaged weights could protect nothing.
    digest = hashlib.sha256(description.encode())
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].numpy().tobytes())
    return digest.hexdigest()


class Profile(nn.Module):
    """Keep it secret: whoever holds a profile can undo its protection."""

    limits_db: Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        #: How it was fitted: the encoders, the decoy, the amount of speech.
        self.record: dict[str, Any] = {}
        self.header = Header(settings.header_blocks)
        self.predictor = PREDICTORS[settings.preset](settings)
        limits_db = band_limits_db(settings.strength_db, settings.band_weights)
        self.register_buffer("limits_db", limits_db, persistent=False)
        self.eval()

    def save(self, path: str | Path) -> None:
        """Write atomically, readable by the owner only."""
        tensors = {name: value.cpu().contiguous().clone() for name, value in self.state_dict().items()}
        description = json.dumps({"settings": asdict(self.settings), "record": self.record})
        metadata = {
            "format": FORMAT,
            "version": str(FORMAT_VERSION),
            "description": description,
            "sha256": _checksum(tensors, description),
        }
        with atomic_path(Path(path), private=True) as partial:
            partial.write_bytes(save(tensors, metadata))

    @classmethod
    def load(cls, path: str | Path) -> "Profile":
        if not Path(path).is_file():
            raise VSMaskError(f"There is no profile at {path}. Make one with `vsmask fit`.")
        damaged = (
            f"{path} is damaged or is not a profile. Restore it from a backup, or run `vsmask fit` again."
        )
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                if metadata.get("format") != FORMAT:
                    raise VSMaskError(damaged)
                if int(metadata["version"]) > FORMAT_VERSION:
                    raise VSMaskError(f"{path} comes from a newer VSMask. Upgrade VSMask to use it.")
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if _checksum(tensors, metadata["description"]) != metadata["sha256"]:
                raise VSMaskError(damaged)
            description = json.loads(metadata["description"])
            settings = description["settings"]
            profile = cls(Settings(**settings | {"band_weights": tuple(settings["band_weights"])}))
            profile.load_state_dict(tensors)
            profile.record = description["record"]
        except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise VSMaskError(damaged) from error
        return profile
