"""What an experiment is made of."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import pandas as pd
from matplotlib.figure import Figure

from vsmask_core.study.defences.vsmask import LIVE
from vsmask_core.study.display.tables import LEAST_THREAT, figure_text, paired_table, rows_with
from vsmask_core.study.running.results import Facts, Setup, read_record, read_table

#: A paragraph of Markdown, or a table or figure after the name that its files get.
Block: TypeAlias = str | tuple[str, pd.DataFrame] | tuple[str, Figure]
#: Our figure, and whether the claim held. None where these results cannot tell.
Finding = tuple[str, bool | None]
OwnFacts = TypeVar("OwnFacts", bound=Facts)
#: Mean scores nearer than this count as alike.
SCORE_MARGIN = 0.05


@dataclass
class Results(Generic[OwnFacts]):
    """All that one experiment saved in a folder, and nothing of any other."""

    folder: Path
    name: str
    setup: Setup
    facts: OwnFacts
    tables: Sequence[str]
    covers: Callable[[pd.DataFrame, OwnFacts], pd.Series]
    #: The tables that were asked for. The report shows the others on their own.
    read: set[str] = field(default_factory=set)

    def table(self, name: str) -> pd.DataFrame:
        self.read.add(name)
        return read_table(self.folder, name, self.name)

    @cached_property
    def trials(self) -> pd.DataFrame:
        rows = self.table("trials")
        return rows[self.covers(rows, self.facts)]

    @property
    def victims(self) -> pd.DataFrame:
        """The genuine trials before the experiment's own verifier."""
        return rows_with(self.trials, genuine=True, verifier=self.setup.verifier)

    def setting(self, cloners: bool = True) -> str:
        """The sentences that open a section. `cloners` adds where their weights came from."""
        setup, steps = self.setup, self.facts.fit_steps
        text = (
            f"Corpus `{setup.corpus}`, {setup.speakers} speakers, {setup.clips} clips. Verifier "
            f"`{setup.verifier}` (weights `{setup.verifier_sha256[:12]}`), "
            f"threshold {setup.threshold:.3f}, equal error rate {setup.equal_error_rate:.1%}."
        )
        if cloners:
            # A cloner that is named without a folder is the compact one.
            specs = ",".join(value for name, value in setup.parameters.items() if "cloner" in name)
            others = [f"`{spec}`" for spec in specs.split(",") if "=" in spec]
            others += ["any from a plugin"] * bool(setup.plugins_sha256)
            text += (
                f" The cloners' weights are those that ship{', but for ' * bool(others)}{', '.join(others)}."
            )
        if setup.plugins_sha256:
            text += f" Plugins: {names(setup.plugins_sha256)}."
        if setup.default_aim == "decoy":
            text += f" **This ran with version 0.1, so any `{LIVE}` has the loss that a refit undoes.**"
        return text + f" **Every fit was set to {steps} steps, in place of its default.**" * bool(steps)


class Claim(NamedTuple):
    """A claim of the paper, the rule that we hold it to, and the test of that rule."""

    claim: str
    rule: str
    test: Callable[[Results[Any]], Finding]


def unattacked(trials: pd.DataFrame, facts: Facts) -> pd.Series:
    return trials["attack"] == "none"


@dataclass(frozen=True)
class Experiment(Generic[OwnFacts]):
    name: str
    facts: type[OwnFacts]
    section: Callable[[Results[OwnFacts]], Iterator[Block]]
    claims: Sequence[Claim] = ()
    #: Which trials the section can tell apart. The report shows the rest on their own, and never pools them.
    covers: Callable[[pd.DataFrame, OwnFacts], pd.Series] = unattacked

    def results(self, folder: Path, name: str = "") -> Results[OwnFacts] | None:
        """None unless the experiment was finished in `folder`, under its own name or under `name`."""
        entry = read_record(folder).get(name := name or self.name, {})

        def typed(kind: Any) -> Any:
            return kind(**{each.name: entry[each.name] for each in fields(kind) if each.name in entry})

        try:
            setup, facts = typed(Setup), typed(self.facts)
        except TypeError:  # somebody's own tables under this name
            return None
        return (
            Results(folder, name, setup, facts, entry["tables"], self.covers) if entry.get("tables") else None
        )


def subset(trials: pd.DataFrame) -> str:
    """How much of the corpus some rows cover, as in "4 speakers, 12 clips"."""
    own = trials[trials["genuine"]]
    return f"{own['speaker'].nunique()} speakers, {own['clip'].nunique()} clips"


def names(items: Iterable[str]) -> str:
    return ", ".join(f"`{item}`" for item in items) or "none"


def scored(trials: pd.DataFrame) -> str:
    return f"{figure_text(trials)}, score {trials['score'].mean():.3f}"


def paired(name: str, trials: pd.DataFrame, reference: str, by: Sequence[str] = ()) -> Iterator[Block]:
    """The table of differences from the method `reference`, if there is any other defence."""
    if len(table := paired_table(trials, reference, list(by))):
        yield f"Each less `{reference}` on the same clips, paired over speakers, with 95% intervals:"
        yield f"{name}_paired", table


def given_a_threat(rows: pd.DataFrame, text: str, held: bool) -> Finding:
    """A cloner that is weak on raw speech can refute a claim by passing, but not confirm it by failing."""
    rates = rows_with(rows, method="raw", attack="none").groupby("cloner")["accepted"].mean()
    if held and rates.min() < LEAST_THREAT:
        return f"{text} But {rates.idxmin()} passes only {rates.min():.0%} on raw speech.", None
    return text, held
