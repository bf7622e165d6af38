"""What listeners said: the totals that the listening study's analysis saves, and their figures."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from vsmask_core.study.display.plots import COLOURS, GREY, new_figure
from vsmask_core.study.display.words import method_words
from vsmask_core.study.experiments.base import Block
from vsmask_core.study.running.results import Facts, read_record, read_table
from vsmask_core.study.running.run import Run

NAME, PREFIX = "listening_analysis", "listening_"
TITLES = {
    "rating": "How audible is the change?",
    "abx": "Can listeners tell it from the original?",
    "identity": "Is it the same speaker?",
}
#: The totals by name, without `PREFIX`. If no listener was kept, `exclusions` is the only one.
Totals = Mapping[str, pd.DataFrame]


@dataclass(frozen=True, kw_only=True)
class ListeningFacts(Facts):
    stimulus_set: str


def _intervals(panel: Axes, table: pd.DataFrame, column: str, label: str) -> None:
    places = np.arange(len(table))
    panel.hlines(places, table[f"{column}_low"], table[f"{column}_high"], color="black")
    panel.plot(table[column], places, "o", color="black", clip_on=False)
    panel.set_yticks(places, table["condition"].map(method_words))
    panel.set(xlim=(0, 1), ylim=(len(table) - 0.5, -0.5), xlabel=label)
    panel.xaxis.set_major_formatter(PercentFormatter(1))


def _answers_figure(table: pd.DataFrame, column: str, label: str, scale: str = "") -> Figure:
    figure, (bars, dots) = new_figure(
        1, 2, height_in=1.8 + 0.45 * len(table), sharey=True, width_ratios=[3, 2]
    )
    left, shares = np.zeros(len(table)), table.filter(regex="^share_")
    for name, colour in zip(shares, sns.color_palette("RdYlBu", shares.shape[1]), strict=True):
        answer = name.removeprefix("share_").replace("_", ", ")
        bars.barh(
            range(len(table)), shares[name], left=left, color=colour, edgecolor=GREY, lw=0.5, label=answer
        )
        left = left + shares[name].to_numpy()
    bars.set(xlim=(0, 1), xlabel="Share of answers")
    bars.xaxis.set_major_formatter(PercentFormatter(1))
    _intervals(dots, table, column, f"{label} (95% interval)")
    figure.legend(loc="outside lower center", ncols=shares.shape[1], frameon=False, fontsize=9, title=scale)
    return figure


def _abx_figure(table: pd.DataFrame, scores: pd.DataFrame | None) -> Figure:
    figure, (panel,) = new_figure(height_in=1.3 + 0.9 * len(table))
    # The first release saved no such table.
    if scores is not None:
        places = {condition: place for place, condition in enumerate(table["condition"])}
        for row in scores.itertuples():
            # Listeners with one score are stacked, so that each of them shows.
            stack = np.arange(row.listeners) / max(scores["listeners"].max() - 1, 1)
            heights = places[row.condition] - 0.1 - 0.33 * stack
            panel.scatter([row.accuracy] * row.listeners, heights, s=14, color=COLOURS[0], clip_on=False)
    panel.axvline(0.5, color=GREY, linestyle="--")
    label = "Right answers (blue: listeners; black: mean, 95% interval; dashed: guessing)"
    _intervals(panel, table, "accuracy", label)
    return figure


def task_figure(totals: Totals, task: str, *, simulated: bool = False) -> Figure:
    """Simulated answers are marked as such in the picture itself."""
    table = totals[task]
    if task == "rating":
        scale = "1 is very noisy, 3 acceptable, 5 imperceptible"
        figure = _answers_figure(
            table.sort_values("rating", ascending=False), "acceptable", "3 or better", scale
        )
    elif task == "identity":
        figure = _answers_figure(table.sort_values("different"), "clearly", "Different, sure")
    else:
        figure = _abx_figure(table, totals.get("abx_scores"))
    if simulated:
        figure.suptitle(f"SIMULATED, no real listeners. {TITLES[task]}", color=COLOURS[3], fontweight="bold")
    else:
        count = table["listeners"].max()
        figure.suptitle(f"{TITLES[task]} ({count} listener{'s' * int(count > 1)})")
    return figure


def task_table(totals: Totals, task: str) -> pd.DataFrame:
    """For reading: each interval beside its figure, and without the shares that the bars show."""
    table = totals[task]
    shown = table[["condition", "listeners", "answers"]].copy()
    for name in (column.removesuffix("_low") for column in table.filter(regex="_low$")):
        form = "{:.2f}" if name == "rating" else "{:.0%}"
        shown[f"{name} (95% interval)"] = [
            form.format(mean) + ("" if np.isnan(low) else f" ({form} to {form})".format(low, high))
            for mean, low, high in table[[name, f"{name}_low", f"{name}_high"]].to_numpy()
        ]
    return shown.assign(p=table["p_value"].map("{:.2g}".format)) if "p_value" in table else shown


def save(run: Run, stimulus_set: str, totals: Totals) -> None:
    """Replace all that the run holds of the listeners, so that nothing stays of one who has withdrawn."""
    for drawn in ("figures", "tables"):
        for path in list((run.folder / drawn).glob(f"{PREFIX}*")):
            path.unlink()
    run.save(ListeningFacts(stimulus_set=stimulus_set), **{PREFIX + name: totals[name] for name in totals})
    for task in TITLES.keys() & totals.keys():
        run.save_figure(PREFIX + task, task_figure(totals, task))


def section(folder: Path) -> Iterator[Block]:
    """It stands on no bench, and has something to say even if it never ran."""
    saved = [name for name in read_record(folder).get(NAME, {}).get("tables", ()) if name.startswith(PREFIX)]
    totals = {name.removeprefix(PREFIX): read_table(folder, name, NAME) for name in saved}
    yield "## Listeners"
    if not totals:
        yield "No one has taken the listening study. Every verdict here is a verifier's, not a listener's."
        return
    yield (
        "A listener is kept who finished and did not fail the attention checks. Intervals are over the kept "
        "listeners, and hold for these sentences only."
    )
    yield f"{PREFIX}exclusions", totals["exclusions"][["outcome", "listeners"]]
    if not (tasks := [task for task in TITLES if task in totals]):
        yield "No listener was kept, so there is no finding."
    for task in tasks:
        yield PREFIX + task, task_figure(totals, task)
        yield PREFIX + task, task_table(totals, task)
