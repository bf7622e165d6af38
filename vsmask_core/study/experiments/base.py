"""What an experiment is made of."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from vsmask_core.study.corpus.librispeech import HARD_VOICES
from vsmask_core.study.defences.vsmask import LIVE, OPPOSITE_NAME
from vsmask_core.study.display.tables import LEAST_THREAT, paired_table, rows_with, share_text
from vsmask_core.study.display.words import method_words, model_words
from vsmask_core.study.running.results import Facts, Setup, read_record, read_table

#: A paragraph of Markdown, or a table or figure after the name that its files get.
type Block = str | tuple[str, pd.DataFrame] | tuple[str, Figure]
#: Mean scores nearer than this count as alike.
SCORE_MARGIN = 0.05
#: Fewer speakers than this are named.
FEW_SPEAKERS = 7


class Verdict(StrEnum):
    REPRODUCED = "reproduced"
    NOT_REPRODUCED = "not reproduced"
    #: The experiment ran, and cannot decide.
    INCONCLUSIVE = "inconclusive"
    NOT_TESTED = "not tested"

    @classmethod
    def of(cls, held: bool) -> Verdict:
        return cls.REPRODUCED if held else cls.NOT_REPRODUCED


#: Our figure in words, and what it makes of a claim.
Finding = tuple[str, Verdict]
NOT_RUN = "Not run.", Verdict.NOT_TESTED


@dataclass
class Results[OwnFacts: Facts]:
    """All that one experiment saved in a folder, and nothing of any other."""

    folder: Path
    name: str
    setup: Setup
    facts: OwnFacts
    tables: Sequence[str]
    covers: Callable[[pd.DataFrame, OwnFacts], pd.Series]
    #: The tables that were asked for. The report shows the others on their own.
    read: set[str] = field(default_factory=set)

    @property
    def live(self) -> str:
        """The name in `table`'s rows of what was the default when they were made."""
        return OPPOSITE_NAME if self.setup.default_aim == "decoy" else LIVE

    def table(self, name: str) -> pd.DataFrame:
        """Version 0.1 stored its own default as `LIVE`. That defence now has another name."""
        self.read.add(name)
        rows = read_table(self.folder, name, self.name)
        return rows.replace({column: {f"^{LIVE}": self.live} for column in ("method", "family")}, regex=True)

    def picture(self, name: str, caption: str) -> Iterator[Block]:
        """A figure that the notebook drew from speech, and that no table can give again."""
        if (self.folder / "figures" / f"{name}.png").exists():
            yield from (caption, f"![{caption}](figures/{name}.png)")

    @cached_property
    def trials(self) -> pd.DataFrame:
        rows = self.table("trials")
        return rows[self.covers(rows, self.facts)]

    @property
    def victims(self) -> pd.DataFrame:
        """The genuine trials before the experiment's own verifier."""
        return rows_with(self.trials, genuine=True, verifier=self.setup.verifier)

    def judging(self) -> str:
        """The corpus, the verifier and the cloners' weights."""
        setup = self.setup
        # A cloner that is named without a folder is the compact one.
        specs = ",".join(value for name, value in setup.parameters.items() if "cloner" in name)
        others = [spec for spec in specs.split(",") if "=" in spec]
        return (
            f"the speech is {model_words(setup.corpus)}, and the verifier is {model_words(setup.verifier)} "
            f"(weights `{setup.verifier_sha256[:12]}`), with a threshold of {setup.threshold:.3f} and an "
            f"equal error rate of {setup.equal_error_rate:.1%}. A built-in cloner is our compact version of "
            f"its namesake{f', but for {names(others)}' if others else ''}."
        ) + f" Plugins: {names(setup.plugins_sha256)}." * bool(setup.plugins_sha256)

    def warnings(self) -> Iterator[str]:
        if self.live != LIVE and self._has_default():
            yield f"**This section ran with version 0.1, and does not show today's {method_words(LIVE)}.**"
        if self.facts.fit_steps:
            yield f"**Every fit was set to {self.facts.fit_steps} steps, in place of its default.**"

    def _has_default(self) -> bool:
        tables = (read_table(self.folder, name, self.name) for name in self.tables)
        return any(rows["method"].str.startswith(LIVE).any() for rows in tables if "method" in rows)


class Claim(NamedTuple):
    """A claim of the paper, the rule that we hold it to, and the test of that rule."""

    claim: str
    rule: str
    test: Callable[[Results[Any]], Finding]


def unattacked(trials: pd.DataFrame, facts: Facts) -> pd.Series:
    return trials["attack"] == "none"


@dataclass(frozen=True)
class Experiment[OwnFacts: Facts]:
    name: str
    facts: type[OwnFacts]
    #: Yields a heading, then a paragraph that says what was found, and then the evidence.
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
    """How much of the corpus some rows cover, as in "12 clips of 4 speakers", and who a few speakers are."""
    own = trials[trials["genuine"]]
    speakers = list(own["speaker"].unique())
    text = f"{own['clip'].nunique()} clips of {len(speakers)} speakers"
    if len(speakers) >= FEW_SPEAKERS:
        return text
    missing = [s for s in HARD_VOICES if s not in speakers and (own["corpus"] == "librispeech").any()]
    flattering = f"; without {' and '.join(missing)}, whose voices are the hardest to protect" * bool(missing)
    return f"{text} ({names(speakers)}{flattering})"


def names(items: Iterable[str]) -> str:
    return ", ".join(f"`{item}`" for item in items) or "none"


def scored(trials: pd.DataFrame) -> str:
    return f"{share_text(trials)} pass, with a mean score of {trials['score'].mean():.3f}"


def paired(name: str, trials: pd.DataFrame, reference: str, by: Sequence[str] = ()) -> Iterator[Block]:
    """The table of differences from the method `reference`, if there is any other defence."""
    if len(table := paired_table(trials, reference, list(by))):
        yield (
            f"The difference from *{method_words(reference)}* on the same clips, paired over speakers. An "
            "interval that holds zero leaves open which is better."
        )
        yield f"{name}_paired", table


def given_a_threat(rows: pd.DataFrame, text: str, held: bool) -> Finding:
    """A cloner that is weak on raw speech can refute a claim by passing, but not confirm it by failing."""
    rates = rows_with(rows, method="raw", attack="none").groupby("cloner")["accepted"].mean()
    if held and rates.min() < LEAST_THREAT:
        weakest = model_words(str(rates.idxmin()))
        return f"{text} But {weakest} passes only {rates.min():.0%} on raw speech.", Verdict.INCONCLUSIVE
    return text, Verdict.of(held)
