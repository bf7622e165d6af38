"""A profile: one speaker's fitted header and predictor, and the file that stores them."""

import hashlib
import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from vsmask_core.errors import VSMaskError
from vsmask_core.method.bands import band_limits_db
from vsmask_core.method.header import Header
from vsmask_core.method.predictor import PREDICTORS
from vsmask_core.method.settings import Settings
from vsmask_core.storage import atomic_path

FORMAT = "vsmask-profile"
FORMAT_VERSION = 2
MAX_HEADER_BYTES = 100_000_000  # as in safetensors
REVERSIBLE = "VSMask 0.1 made it, and anyone can undo such a profile by running VSMask on its output."


def _checksum(tensors: dict[str, Tensor], description: str) -> str:
    # safetensors checks its layout but not its values, and damaged weights could protect nothing.
    digest = hashlib.sha256(description.encode())
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].numpy().tobytes())
    return digest.hexdigest()


def _metadata(path: Path) -> dict[str, str]:
    # safetensors reads metadata only from a path, and only from one that is valid UTF-8.
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        return json.loads(file.read(min(length, MAX_HEADER_BYTES)))["__metadata__"]


def _from_version_1(description: dict[str, Any]) -> None:
    """Add the settings that version 1 had no choice in, and the verdict that it worked out at each use."""
    settings, record = description["settings"], description["record"]
    settings |= {"aim": "decoy", "garbling_weight": 3.75, "rounds": 1}
    if settings["preset"] == "live":
        record["verdict"] = {"outcome": "failed", "summary": REVERSIBLE}
    elif check := record.get("check"):
        knows_voice = check["raw_accepted"] >= 0.75 * check["pieces"]
        if check["protected_accepted"] or (knows_voice and check["protected_score"] > -0.15):
            outcome = "failed"
        else:
            outcome = "protected" if knows_voice and not check["several_voices"] else "inconclusive"
        record["verdict"] = {"outcome": outcome, "summary": f"Check: {outcome}."}


class Profile(nn.Module):
    """Keep it secret: whoever holds a profile can undo its protection."""

    limits_db: Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        #: How it was fitted: the encoders, the amount of speech, and the verdict of its check.
        self.record: dict[str, Any] = {}
        self.header = Header(settings.header_blocks)
        self.predictor = PREDICTORS[settings.preset](settings)
        limits_db = band_limits_db(settings.strength_db, settings.band_weights)
        self.register_buffer("limits_db", limits_db, persistent=False)
        self.eval()

    def refuse_if_failed(self) -> None:
        if (verdict := self.record.get("verdict")) and verdict["outcome"] == "failed":
            reason = (
                REVERSIBLE if verdict["summary"] == REVERSIBLE else "It failed the check that ended its fit."
            )
            raise VSMaskError(
                f"This profile does not protect. {reason} Fit again at the default settings, or pass "
                "--allow-failed (allow_failed=True in Python)."
            )

    def vet(self, allow_failed: bool) -> None:
        """Before it is used: refuse it if it failed its check, and recall any other doubt."""
        if not allow_failed:
            self.refuse_if_failed()
        if (verdict := self.record.get("verdict")) and verdict["outcome"] != "protected":
            logging.getLogger(__name__).warning("%s", verdict["summary"])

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
    def load(cls, path: str | Path) -> Profile:
        if not Path(path).is_file():
            raise VSMaskError(f"There is no profile at {path}. Make one with `vsmask fit`.")
        damaged = (
            f"{path} is damaged or is not a profile. Restore it from a backup, or run `vsmask fit` again."
        )
        try:
            metadata = _metadata(Path(path))
            if metadata.get("format") != FORMAT:
                raise VSMaskError(damaged)
            if (version := int(metadata["version"])) > FORMAT_VERSION:
                raise VSMaskError(f"{path} comes from a newer VSMask. Upgrade VSMask to use it.")
            tensors = load(Path(path).read_bytes())
            if _checksum(tensors, metadata["description"]) != metadata["sha256"]:
                raise VSMaskError(damaged)
            description = json.loads(metadata["description"])
            if version == 1:
                _from_version_1(description)
            stored = description["settings"]
            settings = Settings(**stored | {"band_weights": tuple(stored["band_weights"])})
            # Settings may ask for a network of gigabytes. It is only built if the file holds its weights.
            with torch.device("meta"):
                shapes = PREDICTORS[settings.preset](settings).state_dict(prefix="predictor.")
            if any(tensors[name].shape != wanted.shape for name, wanted in shapes.items()):
                raise VSMaskError(damaged)
            profile = cls(settings)
            profile.load_state_dict(tensors)
            profile.record = description["record"]
        except (SafetensorError, AttributeError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise VSMaskError(damaged) from error
        return profile
