"""Papermill only warns about a parameter that a notebook does not have. Here that is an error."""

import ast
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from itertools import pairwise
from typing import Any

from vsmask_core.errors import VSMaskError


def refuse_unknown(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            hint = "".join(f" Did you mean {match}?" for match in get_close_matches(name, known, 1))
            raise VSMaskError(
                f"There is no parameter {name}.{hint} The parameters are {', '.join(sorted(known))}."
            )


def assigned_names(source: str) -> list[str]:
    return [
        n.id for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
    ]


def check_injected(cells: Sequence[str]) -> None:
    """Compare the cell that Papermill injected with the one before it, among the cells run so far."""
    for declared, injected in pairwise(cells):
        if injected.startswith("# Parameters\n"):
            refuse_unknown(assigned_names(injected), assigned_names(declared))


def parameter_values(namespace: dict[str, Any]) -> dict[str, Any]:
    """A running notebook's parameters. Their cell is the first that sets `out_dir`."""
    declared = next((cell for cell in namespace["In"] if "\nout_dir = " in cell), "")
    return {name: namespace[name] for name in assigned_names(declared)}
