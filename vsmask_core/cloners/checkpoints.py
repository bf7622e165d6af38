"""Finding the authors' checkpoints and loading them strictly, without running any code that they hold."""

import codecs
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vsmask_core.errors import VSMaskError
from vsmask_core.storage import cache_dir
from vsmask_core.torch_files import read_tensors


@dataclass(frozen=True)
class Release:
    """Where the authors of one cloner publish its files."""

    cloner: str
    homepage: str
    hub_id: str | None = None

    def find(self, folder: Path | str | None, *names: str) -> Path:
        """The file that goes by one of `names`, the first being the authors' own.

        A given folder is the only place searched. Otherwise the cache is, and then the hub if there is one.
        """
        searched = cache_dir() / "published" / self.cloner if folder is None else Path(folder).expanduser()
        for name in names:
            if (searched / name).is_file():
                return searched / name
        remedy = f"Get it from {self.homepage} and give its folder, or use the compact {self.cloner}."
        if folder is not None or self.hub_id is None:
            raise VSMaskError(f"There is no {' or '.join(names)} in {searched}. {remedy}")

        from huggingface_hub import hf_hub_download

        try:
            return Path(hf_hub_download(self.hub_id, names[0]))
        except Exception as error:  # The hub's client and its HTTP library share no narrower base class.
            cause = type(error).__name__
            raise VSMaskError(
                f"Could not download {names[0]} of {self.hub_id} ({cause}). {remedy}"
            ) from error


def load_weights[Network: nn.Module](
    network: Network, path: Path, *, under: str | None = None, prefix: str = ""
) -> Network:
    """Fill `network` from a PyTorch file, and freeze it. Every key and shape must match.

    The weights are the file's entry `under`, or the whole file. `prefix` is dropped from their keys.
    """
    try:
        stored = read_tensors(path)
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise _unreadable(path) from error
    if under is not None:
        stored = stored.get(under) if isinstance(stored, dict) else None
    if not isinstance(stored, dict) or not all(isinstance(value, Tensor) for value in stored.values()):
        place = "at its top level" if under is None else f"under '{under}'"
        raise VSMaskError(f"{path} holds no weights {place}. Give the file that the model's authors publish.")

    weights = {str(key).removeprefix(prefix): value for key, value in stored.items()}
    expected = {key: tuple(value.shape) for key, value in network.state_dict().items()}
    found = {key: tuple(value.shape) for key, value in weights.items()}
    # Batch norm's step counter plays no part in inference, and early PyTorch did not save it.
    misfits = sorted(
        key
        for key in expected.keys() | found.keys()
        if expected.get(key) != found.get(key) and (key in found or not key.endswith(".num_batches_tracked"))
    )
    if misfits:
        key = misfits[0]
        raise VSMaskError(
            f"{path} does not fit {type(network).__name__}: {key} is {found.get(key, 'absent')} and should "
            f"be {expected.get(key, 'absent')} ({len(misfits)} such in all). "
            "Give the file that the model's authors publish."
        )
    network.load_state_dict(weights, strict=True)
    return network.eval().requires_grad_(False)


def load_statistics(path: Path, mel_bins: int) -> tuple[Tensor, Tensor]:
    """The mean and standard deviation, (mel_bins,) each, from AdaIN-VC's `attr.pkl`."""
    try:
        with path.open("rb") as file:
            stored = _FloatArrayUnpickler(file).load()
        mean, std = (torch.from_numpy(np.array(stored[key], np.float32)) for key in ("mean", "std"))
    except Exception as error:
        raise _unreadable(path) from error
    if not (mean.shape == std.shape == (mel_bins,) and (mean + std).isfinite().all() and (std > 0).all()):
        raise VSMaskError(
            f"{path} should hold {mel_bins} finite means and as many positive deviations. "
            "Give the file that was published with the checkpoint."
        )
    return mean, std


def _unreadable(path: Path) -> VSMaskError:
    return VSMaskError(
        f"Refused {path}: it is unreadable, or holds more than arrays and could run code. "
        "Download it again from the model's authors."
    )


class _FloatArrayUnpickler(pickle.Unpickler):
    """Imports nothing: each name that NumPy writes for an array resolves to a stand-in for floats only."""

    def find_class(self, module: str, name: str) -> Callable[..., Any]:
        stand_ins: dict[tuple[str, str], Callable[..., Any]] = {
            ("numpy", "ndarray"): lambda *_: np.empty(0),
            ("numpy", "dtype"): lambda code, *_: np.dtype({"f4": "f4", "f8": "f8"}[code], copy=True),
            ("numpy.core.multiarray", "_reconstruct"): lambda *_: np.empty(0),
            ("numpy.core.numeric", "_frombuffer"): lambda data, dtype, shape, *_: np.frombuffer(
                data, dtype
            ).reshape(shape),
            ("_codecs", "encode"): lambda text, _: codecs.encode(text, "latin1"),
        }
        key = (module.replace("numpy._core", "numpy.core"), name)
        if key not in stand_ins:
            raise pickle.UnpicklingError(f"{module}.{name} is no part of a float array")
        return stand_ins[key]
