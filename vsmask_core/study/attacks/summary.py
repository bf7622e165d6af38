"""Attacked trials beside the damage that each attack did, as rows, a table, verdicts and a figure."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.study.attacks.base import Attack
from vsmask_core.study.bench import Bench, kept_quality
from vsmask_core.study.defences import Defence
from vsmask_core.study.plots import COLOURS, GREY, new_figure
from vsmask_core.study.tables import acceptance_table, labelled

#: Each attack's positive control: the defence that it should beat, and the share of the score lost to
#: that defence which it must win back.
CONTROLS = (
    ("denoiser", "noise", 0.5),
    ("purifier", "periodic", 0.5),
    ("adversarial_training", "shared_filter", 0.5),
    ("inversion_with_seed", "vsmask_live", 0.9),
)
#: A defence that lowers the mean score by less leaves a control nothing to win back.
SMALLEST_LOSS = 0.02


def attacked_quality(bench: Bench, defence: Defence, attack: Attack) -> pd.DataFrame:
    """PESQ and STOI of each attacked clip against the raw one, and the length of the whole reference."""
    return bench.for_each_speaker(_attacked_quality, defence, attack)


def _attacked_quality(bench: Bench, defence: Defence, attack: Attack) -> pd.DataFrame:
    labels = {"method": defence.name, "trained_on": defence.trained_on, "attack": attack.name}
    rows = []
    for clip, reference in zip(bench.clips, bench.clones(None, defence, attack), strict=True):
        scores = kept_quality(raw := clip.load(), reference[: len(raw)])
        scores |= {"reference_s": len(reference) / FIT_RATE_HZ}
        rows.append({"speaker": clip.speaker, "clip": clip.id} | labels | scores)
    return pd.DataFrame(rows)


def _with_stoi(trials: pd.DataFrame, quality: pd.DataFrame) -> pd.DataFrame:
    keys = ["clip", "method", "attack"]
    return labelled(trials).merge(quality[[*keys, "stoi"]], how="left", on=keys, validate="many_to_one")


def attack_table(trials: pd.DataFrame, quality: pd.DataFrame) -> pd.DataFrame:
    """Acceptance under each attack, with the mean STOI of the attacked speech where there is any."""
    by = ["cloner", "attack", "condition"]
    groups = _with_stoi(trials, quality).groupby(by)
    columns = {
        "speakers": groups["speaker"].nunique(),
        "STOI": groups["stoi"].mean().map("{:.3f}".format, na_action="ignore").fillna(""),
    }
    return acceptance_table(trials, by).join(pd.DataFrame(columns), on=by)


def _verdict(trials: pd.DataFrame, attack: str, method: str, needed_share: float) -> tuple[str, str]:
    """The outcome in a word or two, and the figures behind it."""
    own, keys = trials[trials["genuine"]], ["cloner", "clip"]
    after = own[(own["attack"] == attack) & (own["method"] == method)]
    if after.empty:
        return "not run", ""
    # The same clips through the same cloners, or the three means could not be compared.
    plain = own[own["attack"] == "none"].merge(after[keys], on=keys)
    raw, before = (plain[plain["method"] == name] for name in ("raw", method))
    lost, regained = (rows["score"].mean() - before["score"].mean() for rows in (raw, after))
    figures = (
        f"The mean score goes from {before['score'].mean():.3f} to {after['score'].mean():.3f}, against "
        f"{raw['score'].mean():.3f} for raw speech, and the clones accepted from {before['accepted'].sum()} "
        f"to {after['accepted'].sum()} of {len(after)}."
    )
    if not lost >= SMALLEST_LOSS:
        return "inconclusive", f"There is little to win back. {figures}"
    figures += f" It wins back {max(regained, 0) / lost:.0%} of the lost score, and needs {needed_share:.0%}."
    if regained >= needed_share * lost:
        return "passed", figures
    return "failed", f"{figures} So this attack's low scores show little about a defence."


def control_verdicts(trials: pd.DataFrame) -> Iterator[str]:
    """A few sentences of Markdown on each positive control."""
    for attack, method, share in CONTROLS:
        outcome, figures = _verdict(trials, attack, method, share)
        yield f"`{attack}` on `{method}`: **{outcome}**. {figures}".rstrip()


def unproven_attacks(trials: pd.DataFrame) -> list[str]:
    """The attacks that have a positive control and did not pass it."""
    return [control[0] for control in CONTROLS if _verdict(trials, *control)[0] != "passed"]


def attacks_figure(trials: pd.DataFrame, quality: pd.DataFrame) -> Figure:
    """A row for each attack: a panel of scores for each cloner, and one of the attacked speech's STOI."""
    rows = _with_stoi(trials, quality)
    places = {name: place for place, name in enumerate(rows["attack"].unique())}
    cloners = dict(list(rows.groupby("cloner", sort=False)))
    figure, axes = new_figure(1, len(cloners) + 1, height_in=1.6 + 0.34 * len(places), sharey=True)
    own = rows[rows["genuine"]]
    conditions = list(own["condition"].unique())
    shown = [(group[group["genuine"]], "score") for group in cloners.values()]
    shown.append((own.drop_duplicates(["clip", "method", "attack"]), "stoi"))
    marks = {}
    for panel, (panel_rows, column) in zip(axes, shown, strict=True):
        for condition, group in panel_rows.groupby("condition", sort=False):
            # Each condition keeps to its own lane, so that equal scores do not hide each other.
            lane = conditions.index(condition)
            heights = group["attack"].map(places) + 0.6 / len(conditions) * (lane - (len(conditions) - 1) / 2)
            means = group[column].groupby(heights).mean()
            panel.scatter(group[column], heights, s=6, color=COLOURS[lane], alpha=0.35, linewidths=0)
            marks[condition] = panel.scatter(means, means.index, s=24, color=COLOURS[lane])
        panel.grid(axis="y", color="0.92")
        panel.set_axisbelow(True)
    first = rows.iloc[0]
    for panel, (cloner, group) in zip(axes, cloners.items(), strict=False):
        marks["threshold"] = panel.axvline(first["threshold"], color=GREY, linestyle="--")
        floor = group[~group["genuine"]]["score"].mean()
        marks["another speaker"] = panel.axvline(floor, color=GREY, linestyle=":")
        panel.set(
            xlabel="Verifier's score", xlim=(min(rows["score"].min(), 0) - 0.05, rows["score"].max() + 0.05)
        )
        panel.set_title(f"{cloner} clones", fontsize=10)
    axes[0].set_yticks(list(places.values()), list(places))
    axes[0].set_ylim(len(places) - 0.5, -0.5)
    axes[-1].set_xlabel("STOI")
    axes[-1].set_title("Attacked speech", fontsize=10)
    figure.legend(marks.values(), marks, loc="outside lower center", ncols=4, frameon=False)
    figure.suptitle(
        f"Attacks on {first['corpus']} speech, judged by {first['verifier']} (large dot: mean)", fontsize=11
    )
    return figure
