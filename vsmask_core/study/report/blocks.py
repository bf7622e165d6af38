"""What a section of the report is made of."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import pandas as pd
from matplotlib.figure import Figure

#: An experiment's entry in `results/record.json`.
Facts = dict[str, Any]
#: A paragraph of Markdown, or a table or figure after the name that its files get.
Block: TypeAlias = str | tuple[str, pd.DataFrame] | tuple[str, Figure]


def setting(facts: Facts) -> str:
    steps = facts.get("fit_steps")
    # A cloner that is named without a folder is the compact one.
    specs = [
        spec for name, value in facts["parameters"].items() if "cloner" in name for spec in value.split(",")
    ]
    folders = [spec for spec in specs if "=" in spec]
    weights = f"those that ship, but for {names(folders)}" if folders else "those that ship"
    return (
        f"Corpus `{facts['corpus']}`, {facts['speakers']} speakers, {facts['clips']} clips. Verifier "
        f"`{facts['verifier']}` (weights `{facts['verifier_sha256'][:12]}`), "
        f"threshold {facts['threshold']:.3f}, equal error rate {facts['equal_error_rate']:.1%}. "
        f"The cloners' weights are {weights}."
    ) + (f" **Every fit was set to {steps} steps, in place of its default.**" if steps else "")


def subset(trials: pd.DataFrame) -> str:
    """How much of the corpus some rows cover, as in "4 speakers, 12 clips"."""
    own = trials[trials["genuine"]]
    return f"{own['speaker'].nunique()} speakers, {own['clip'].nunique()} clips"


def names(items: Iterable[str]) -> str:
    return ", ".join(f"`{item}`" for item in items) or "none"
