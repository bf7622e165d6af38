"""Slow results kept on disk under a hash of everything that went into them, so that a killed run resumes."""

import ast
import hashlib
import io
import pickle
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vsmask_core.errors import VSMaskError
from vsmask_core.parts import Part, is_builtin
from vsmask_core.storage import atomic_path, cache_dir

PACKAGE_DIR = Path(__file__).parent.parent
#: What reading an entry raises if it is missing, cut short or overwritten.
UNREADABLE = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    zipfile.BadZipFile,
    pickle.PickleError,
    VSMaskError,
)
_STAND_IN: ContextVar[Path | None] = ContextVar("cache", default=None)


def digest(*parts: Any) -> str:
    """A SHA-256 of arrays and networks by value, of containers by their items, and of the rest by repr."""
    sha = hashlib.sha256()
    for part in parts:
        if isinstance(part, Tensor):
            sha.update(f"{part.dtype}{part.shape}".encode() + part.detach().cpu().numpy().tobytes())
        elif isinstance(part, np.ndarray):
            sha.update(f"{part.dtype}{part.shape}".encode() + part.tobytes())
        elif isinstance(part, Part | nn.Module):
            sha.update(digest(part.declared() if isinstance(part, Part) else _contents(part)).encode())
        elif isinstance(part, list | tuple | dict):
            sha.update(digest(*(part.items() if isinstance(part, dict) else part)).encode())
        else:
            sha.update(f"{part!r};".encode())
    return sha.hexdigest()


def _contents(network: nn.Module) -> list[Any]:
    """Weights, and the plain settings of every layer, such as the rounds of a Griffin-Lim."""
    settings = [
        (name, key, value)
        for name, layer in network.named_modules()
        for key, value in vars(layer).items()
        if isinstance(value, int | float | str) and not key.startswith("_")
    ]
    return [network.state_dict(), settings]


def source_file(module: str, beside: Path | None) -> Path | None:
    """The file of a module in this package or in the folder `beside`. For a lazy package, its stub."""
    root = PACKAGE_DIR.parent if module.partition(".")[0] == PACKAGE_DIR.name else beside
    if root is None or not module:
        return None
    stem = root.joinpath(*module.split("."))
    candidates = (stem / "__init__.pyi", stem / "__init__.py", stem.with_suffix(".py"))
    return next((path for path in candidates if path.is_file()), None)


def _imported(node: ast.AST, package: list[str], beside: Path | None) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if not isinstance(node, ast.ImportFrom):
        return []
    above = package[: len(package) + 1 - node.level] if node.level else []
    module = ".".join(filter(None, [*above, node.module]))
    inner = (f"{module}.{alias.name}" for alias in node.names)
    return [name if source_file(name, beside) else module for name in inner]


@cache
def code_digest(module: str) -> str:
    """A hash of one of this package's modules and of all that it imports from the package."""
    path = source_file(module, None)
    return file_digest(path, module) if path else ""


def file_digest(path: Path, module: str = "") -> str:
    """The same for any Python file. Without a `module` name, what it imports from its folder counts too."""
    trees, waiting, beside = {}, [(module, path)], None if module else path.parent
    while waiting:
        name, path = waiting.pop()
        if name in trees:
            continue
        tree = ast.parse(path.read_bytes())
        package = name.split(".")[: None if path.stem == "__init__" else -1]
        for node in ast.walk(tree):
            waiting += [
                (other, file)
                for other in _imported(node, package, beside)
                if (file := source_file(other, beside))
            ]
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                node.value.value = None  # a reworded docstring should not cost hours of work
        trees[name] = ast.dump(tree)
    return digest(sorted(trees.items()))


def plugin_digest(model: object) -> str | None:
    """The hash of the source that a plugin's class was loaded from."""
    return vars(type(model)).get("source_digest")


def fingerprint(*models: object, code: str = "") -> str | None:
    """A hash of the models' code, weights and settings, and of the module `code` that works with them.

    None if a class is neither ours nor a plugin's: its code may change unseen, so its results are not kept.
    """
    sources = [code_digest(m.__module__) if is_builtin(type(m)) else plugin_digest(m) for m in models]
    if None in sources:
        return None
    return digest(
        [type(m).__qualname__ for m in models], sources, code_digest(code), torch.__version__, models
    )


def _load_tensors(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:  # PyTorch writes checksums, but does not read them
        if archive.testzip():
            raise zipfile.BadZipFile
    return torch.load(path, weights_only=True)


def _save_tensors(result: Any, path: Path) -> None:
    torch.save(result, buffer := io.BytesIO())  # to a file, it would hide the system's reason for a failure
    with atomic_path(path, private=True) as partial:
        partial.write_bytes(buffer.getbuffer())


def remembered[Result](
    kind: str,
    model_print: str | None,
    inputs: Sequence[Any] | Tensor,
    compute: Callable[[], Result],
    load: Callable[[Path], Result] = _load_tensors,
    save: Callable[[Result, Path], None] = _save_tensors,
) -> Result:
    """`compute()`, or what it gave before for this fingerprint and these inputs, if that is undamaged."""
    if model_print is None:
        return compute()
    root = _STAND_IN.get() or cache_dir()
    path = root / "study" / kind / f"{digest(model_print, inputs)[:32]}.pt"
    with suppress(*UNREADABLE):
        return load(path)
    result = compute()
    try:
        save(result, path)
    except OSError as error:
        raise VSMaskError(
            f"Cannot write to the cache in {root}: {error.strerror}. Free some space, or set VSMASK_CACHE."
        ) from error
    return result


@contextmanager
def empty_cache() -> Iterator[None]:
    """For timing: work that was done before would take no time."""
    with tempfile.TemporaryDirectory() as folder:
        token = _STAND_IN.set(Path(folder))
        try:
            yield
        finally:
            _STAND_IN.reset(token)
