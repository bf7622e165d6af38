"""A notebook's parameters, read in one way whether Papermill or `vsmask study` passes them."""

import ast
from collections.abc import Collection, Iterable
from contextlib import suppress
from difflib import get_close_matches
from itertools import dropwhile, takewhile
from types import ModuleType
from typing import Any

from vsmask_core.errors import VSMaskError
from vsmask_core.study.running.jobs import THREADS

#: What each command sets. The study's are those of the published results.
DEFAULTS: dict[str, dict[str, Any]] = {
    "demo": {"corpus": "demo", "speakers": 2, "clips": 2, "fit_steps": 20},
    "study": {"corpus": "librispeech", "speakers": 0, "clips": 0, "fit_steps": 0, "scheduler": THREADS}
    | {"ablation_speakers": 4, "ablation_clips": 3, "curve_speakers": 0, "stream_minutes": 60}
    | {"compared_speakers": 4, "rival_speakers": 4, "rival_clips": 4, "curves": True}
    | {"rivals": "livemask,enkidu,formant", "ablations": ""},
}
EXAMPLES = {"bool": "true or false", "int": "2", "float": "0.5", "list[float]": "[-15, 5]"}


def refuse_unknown(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            hint = "".join(f" Did you mean {match}?" for match in get_close_matches(name, known, 1))
            raise VSMaskError(
                f"There is no parameter {name}.{hint} The parameters are {', '.join(sorted(known))}."
            )


def converted(name: str, value: Any, kind: str) -> Any:
    """`value`, or its text, as the type that the notebook's annotation `kind` names."""
    if kind == "str":
        return str(value)
    with suppress(ValueError, SyntaxError):
        read = ast.literal_eval(str(value).strip().capitalize())
        if kind == "list[float]" and isinstance(read, list) and all(type(x) in (int, float) for x in read):
            return read
        if type(read).__name__ == kind or (kind, type(read)) == ("float", int):
            return read
    raise VSMaskError(f"The parameter {name} takes a value like {EXAMPLES[kind]}, not {value}.")


def _declared(cells: list[str]) -> dict[str, str]:
    """The annotated names and their types in the last of `cells` that declares `out_dir`."""
    # IPython runs each statement alone, and Python then keeps only the last one's annotation.
    for cell in reversed(cells):
        with suppress(SyntaxError):
            lines = (line for line in ast.parse(cell).body if isinstance(line, ast.AnnAssign))
            kinds = {ast.unparse(line.target): ast.unparse(line.annotation) for line in lines}
            if "out_dir" in kinds:
                return kinds
    return {}


def settle(notebook: ModuleType) -> dict[str, Any]:
    """Convert a running notebook's parameters in place, and return them. They are its annotated names."""
    namespace = vars(notebook)
    kinds = {name: kind for name, kind in _declared(namespace["_ih"]).items() if name in namespace}
    if "out_dir" not in kinds:
        return {}
    # Papermill only warns of a name that the notebook lacks, and sets it. Names keep the order in which they
    # were first set, so those lie after `out_dir`, which is declared last, and before the first import.
    later = (name for name in dropwhile(lambda name: name != "out_dir", namespace) if name[0] != "_")
    refuse_unknown(
        takewhile(lambda name: isinstance(namespace[name], str | int | float | list | None), later), kinds
    )
    values = {
        name: converted(name, namespace[name], kind)
        for name, kind in kinds.items()
        if kind in ("str", *EXAMPLES)
    }
    namespace.update(values)
    return values
