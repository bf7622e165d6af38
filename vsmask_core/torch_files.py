"""Reading other people's PyTorch files without running any code that they hold."""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_STORED_TYPES = {
    "HalfStorage": torch.float16,
    "FloatStorage": torch.float32,
    "DoubleStorage": torch.float64,
    "IntStorage": torch.int32,
    "LongStorage": torch.int64,
}


def read_tensors(path: Path) -> Any:
    """The tensors in `path`, on the CPU, and the plain values around them."""
    if zipfile.is_zipfile(path):
        return torch.load(path, map_location="cpu", weights_only=True)
    # The paper's cloners and GE2E predate the zip format, and PyTorch reads such files only by trusting them.
    # They are five pickles, and then each storage as its length and its bytes.
    with path.open("rb") as file:
        storages: dict[str, Tensor] = {}
        pickles = (_Unpickler(file, storages, path.stat().st_size).load() for _ in range(5))
        if next(pickles) != _MAGIC_NUMBER:
            raise pickle.UnpicklingError("not a PyTorch file")
        _protocol, _system, content, keys = pickles
        if sorted(keys) != sorted(storages):
            raise pickle.UnpicklingError("a tensor has no values")
        for storage in (storages[key] for key in keys):
            length = int.from_bytes(file.read(8), "little")
            if length != len(storage) or file.readinto(storage.numpy().data) != storage.nbytes:
                raise pickle.UnpicklingError("cut short")
    return content


class _Unpickler(pickle.Unpickler):
    """Imports nothing. Its tensors are views of `storages`, which the caller fills afterwards."""

    def __init__(self, file: BinaryIO, storages: dict[str, Tensor], file_bytes: int) -> None:
        super().__init__(file, encoding="utf-8")
        self.storages, self.bytes_left = storages, file_bytes

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda storage, offset, shape, strides, *_: storage.as_strided(shape, strides, offset)
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch", _ if name in _STORED_TYPES:
                return _STORED_TYPES[name]
        raise pickle.UnpicklingError(f"{module}.{name} is no part of a tensor")

    def persistent_load(self, saved: Any) -> Tensor:
        kind, dtype, key, _device, length, view = saved
        if kind != "storage" or view is not None:
            raise pickle.UnpicklingError("not a plain storage")
        if key not in self.storages:
            self.bytes_left -= length * dtype.itemsize
            if self.bytes_left < 0:
                raise pickle.UnpicklingError("cut short")
            self.storages[key] = torch.zeros(length, dtype=dtype)
        return self.storages[key]
