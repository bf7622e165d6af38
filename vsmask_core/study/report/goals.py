"""The default protection against the goals that this project set for it."""

from collections.abc import Collection, Iterator
from pathlib import Path

import pandas as pd

from vsmask_core.study.attacks.registry import TRANSFORMS
from vsmask_core.study.attacks.summary import unproven_attacks
from vsmask_core.study.report.cloners import PAPER_CLONERS
from vsmask_core.study.results import read_table
from vsmask_core.study.tables import figure_text

#: The measure, the goal, our figure, and whether it is met; None if the test was too weak to show that.
Row = tuple[str, str, str, bool | None]
DEFAULT = "method == 'vsmask_live'"


def _worst(measure: str, trials: pd.DataFrame, by: list[str], most: float) -> Iterator[Row]:
    """The group that passes most often, if there is any."""
    if len(trials):
        name, rows = max(trials.groupby(by), key=lambda group: tuple(group[1][["accepted", "score"]].mean()))
        text = f"{', '.join(map(str, name))}: {figure_text(rows)}"
        yield measure, f"at most {most:.0%}", text, rows["accepted"].mean() <= most


def _cloners(folder: Path) -> Iterator[Row]:
    trials = read_table(folder, "trials", "cloners").query(DEFAULT)
    papers = trials["cloner"].isin(PAPER_CLONERS)
    yield from _worst("Clones accepted, the worse kNN cloner", trials[~papers], ["cloner"], 0.07)
    yield from _worst("Clones accepted, the worst of the paper's three", trials[papers], ["cloner"], 0.02)


def _attacks(folder: Path) -> Iterator[Row]:
    everything = read_table(folder, "trials", "attacks")
    trials, unproven = everything.query(DEFAULT), unproven_attacks(everything)
    for measure, attacks, most in (
        ("After the worst denoiser, codec or WaveGuard transform", TRANSFORMS, 0.12),
        ("After a purifier trained on this defence", ("purifier",), 0.35),
    ):
        doubted = [attack for attack in attacks if attack in unproven]
        for _, goal, text, met in _worst(
            measure, trials[trials["attack"].isin(attacks)], ["cloner", "attack"], most
        ):
            text += "".join(f". The {attack} did not pass its positive control" for attack in doubted)
            yield measure, goal, text, None if met and len(doubted) == len(attacks) else met


def _quality(folder: Path) -> Iterator[Row]:
    means = read_table(folder, "quality", "perceptibility").query(DEFAULT)[["stoi", "pesq"]].mean()
    yield "STOI", "at least 0.90", f"{means['stoi']:.3f}", means["stoi"] >= 0.9
    if pd.notna(means["pesq"]):
        yield "PESQ", "at least 2.6", f"{means['pesq']:.2f}", means["pesq"] >= 2.6


def _words(folder: Path) -> Iterator[Row]:
    totals = read_table(folder, "words", "perceptibility").groupby("method")[["word_errors", "words"]].sum()
    rates = 100 * totals["word_errors"] / totals["words"]
    rise = rates["vsmask_live"] - rates["raw"]
    yield "Whisper's word errors over raw speech", "at most 3 points more", f"{rise:+.1f} points", rise <= 3


def goals_table(folder: Path, tables: dict[str, Collection[str]]) -> pd.DataFrame:
    """`tables` names the tables of each experiment in the folder. A goal without its table is left out."""
    parts = [
        ("cloners", "trials", _cloners),
        ("attacks", "trials", _attacks),
        ("perceptibility", "quality", _quality),
        ("perceptibility", "words", _words),
    ]
    rows = [row for name, table, part in parts if table in tables.get(name, ()) for row in part(folder)]
    goals = pd.DataFrame(rows, columns=["measure", "our goal", "vsmask_live", "met"])
    return goals.assign(met=goals["met"].map({True: "yes", False: "no"}).fillna("not shown"))
