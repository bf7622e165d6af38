"""Slow results kept on disk under a hash of everything that went into them, so that a killed run resumes."""

import ast
import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from vsmask_core.storage import atomic_path, cache_dir

PACKAGE_DIR = Path(__file__).parent.parent
Result = TypeVar("Result")


def digest(*parts: Any) -> str:
    """A SHA-256 of tensors by value, of lists and dicts by their items, and of anything else by its repr."""
    sha = hashlib.sha256()
    for part in parts:
        if isinstance(part, Tensor):
            sha.update(f"{part.dtype}{part.shape}".encode() + part.detach().cpu().numpy().tobytes())
        elif isinstance(part, list | tuple | dict):
            sha.update(digest(*(part.items() if isinstance(part, dict) else part)).encode())
        else:
            sha.update(f"{part!r};".encode())
    return sha.hexdigest()


@cache
def code_digest(module: str) -> str:
    """A hash of one of this package's modules and of all that it imports from the package."""
    trees, waiting = {}, [module]
    while waiting:
        name = waiting.pop()
        stem = PACKAGE_DIR.parent.joinpath(*name.split("."))
        path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
        if name in trees or not name.startswith(f"{PACKAGE_DIR.name}.") or not path.exists():
            continue
        tree = ast.parse(path.read_bytes())
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module:
                waiting += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                node.value.value = None  # a reworded docstring should not cost hours of work
        trees[name] = ast.dump(tree)
    return digest(sorted(trees.items()))


def _contents(network: nn.Module) -> list[Any]:
    """Weights, and the plain settings of every layer, such as the rounds of a Griffin-Lim."""
    settings = [
        (name, key, value)
        for name, layer in network.named_modules()
        for key, value in vars(layer).items()
        if isinstance(value, int | float | str) and not key.startswith("_")
    ]
    return [network.state_dict(), settings]


def fingerprint(model: object) -> str | None:
    """A hash of a model's code, weights and settings.

    None for a class from outside the package, whose code may change unseen: its results are not kept.
    """
    module = type(model).__module__
    if not module.startswith(f"{PACKAGE_DIR.name}."):
        return None
    # The pickled state, in which a large pretrained part may stand as its hash.
    parts: Any = {"": model} if isinstance(model, nn.Module) else model.__getstate__() or {}
    values = {name: _contents(part) if isinstance(part, nn.Module) else part for name, part in parts.items()}
    return digest(type(model).__qualname__, code_digest(module), torch.__version__, values)


def cached_path(kind: str, *inputs: Any) -> Path:
    return cache_dir() / "study" / kind / digest(*inputs)[:32]


def remembered(kind: str, model_print: str | None, inputs: Any, compute: Callable[[], Result]) -> Result:
    """`compute()`, or what it gave before for this model and these inputs."""
    if model_print is None:
        return compute()
    path = cached_path(kind, model_print, inputs).with_suffix(".pt")
    if path.exists():
        return torch.load(path, weights_only=True)
    result = compute()
    with atomic_path(path, private=True) as partial:
        torch.save(result, partial)
    return result
