"""The listening study's figures. Simulated answers are marked as such in the picture itself."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from vsmask_core.listening.analysis import abx_table, identity_table, rating_table
from vsmask_core.listening.design import ANSWERS
from vsmask_core.listening.simulation import SIMULATED
from vsmask_core.listening.wording import QUESTIONS
from vsmask_core.study.display.plots import COLOURS, GREY, new_figure


def _entitle(figure: Figure, tests: pd.DataFrame, task: str) -> Figure:
    title, count = QUESTIONS[task].title, tests["listener"].nunique()
    if (tests["stimulus_set"] == SIMULATED).any():
        figure.suptitle(f"SIMULATED, no real listeners. {title}", color=COLOURS[3], fontweight="bold")
    else:
        figure.suptitle(f"{title} ({count} listener{'s' * (count > 1)})")
    return figure


def _intervals(panel: Axes, table: pd.DataFrame, column: str, label: str) -> None:
    places = np.arange(len(table))
    panel.hlines(places, table[f"{column}_low"], table[f"{column}_high"], color="black")
    panel.plot(table[column], places, "o", color="black", clip_on=False)
    panel.set_yticks(places, table["condition"])
    panel.set(xlim=(0, 1), ylim=(len(table) - 0.5, -0.5), xlabel=label)
    panel.xaxis.set_major_formatter(PercentFormatter(1))


def _answers_figure(table: pd.DataFrame, task: str, column: str, label: str) -> Figure:
    figure, (bars, dots) = new_figure(
        1, 2, height_in=1.6 + 0.45 * len(table), sharey=True, width_ratios=[3, 2]
    )
    left = np.zeros(len(table))
    colours = sns.color_palette("RdYlBu", len(ANSWERS[task]))
    for answer, choice, colour in zip(ANSWERS[task], QUESTIONS[task].choices, colours, strict=True):
        shares = table[f"share_{answer}"].to_numpy()
        bars.barh(range(len(table)), shares, left=left, color=colour, edgecolor=GREY, lw=0.5, label=choice)
        left = left + shares
    bars.set(xlim=(0, 1), xlabel="Share of answers")
    bars.xaxis.set_major_formatter(PercentFormatter(1))
    _intervals(dots, table, column, f"{label} (95% interval)")
    figure.legend(loc="outside lower center", ncols=len(colours), frameon=False, fontsize=9)
    return figure


def rating_figure(tests: pd.DataFrame) -> Figure:
    table = rating_table(tests).sort_values("rating", ascending=False)
    return _entitle(_answers_figure(table, "rating", "acceptable", "Acceptable or better"), tests, "rating")


def identity_figure(tests: pd.DataFrame) -> Figure:
    table = identity_table(tests).sort_values("different")
    return _entitle(_answers_figure(table, "identity", "clearly", "Different, sure"), tests, "identity")


def abx_figure(tests: pd.DataFrame) -> Figure:
    table, trials = abx_table(tests), tests[tests["task"] == "abx"]
    figure, (panel,) = new_figure(height_in=1.3 + 0.9 * len(table))
    own = (trials["correct"] == "yes").groupby([trials["condition"], trials["listener"]]).mean()
    for place, condition in enumerate(table["condition"]):
        shares = own[condition].sort_values()
        # Listeners with one score are stacked, so that each of them shows.
        stack = shares.groupby(shares).cumcount()
        heights = place - 0.1 - 0.33 * stack / max(stack.max(), 1)
        panel.scatter(shares, heights, s=14, color=COLOURS[0], clip_on=False)
    panel.axvline(0.5, color=GREY, linestyle="--")
    _intervals(
        panel,
        table,
        "accuracy",
        "Right answers (blue: listeners; black: mean, 95% interval; dashed: guessing)",
    )
    return _entitle(figure, tests, "abx")
