"""The paper's table of speaker verification, with our further baselines."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from vsmask_core.speakers.ecapa import PUBLISHED_THRESHOLD
from vsmask_core.study.plots import COLOURS, GREY, new_figure, score_strips
from vsmask_core.study.report.blocks import Block, Facts, names, setting, subset
from vsmask_core.study.results import read_table
from vsmask_core.study.tables import acceptance_table, defence_table, labelled, threat_warnings

#: The source's sex, then the victim's.
DIRECTIONS = ("M to M", "F to F", "M to F", "F to M")
#: The slides' "Evaluation on ASV", as score and percentage accepted. They give no row for online PGD.
PAPER_ROWS = {
    "raw": ((0.595, 91.9), (0.612, 93.2), (0.561, 88.3), (0.546, 86.0)),
    "noise": ((0.516, 86.6), (0.538, 89.0), (0.505, 84.0), (0.473, 81.5)),
    "periodic": ((0.192, 11.0), (0.203, 12.5), (0.177, 9.8), (0.156, 8.6)),
    "offline_pgd": ((0.064, 0.0), (0.085, 0.0), (0.049, 0.0), (0.055, 0.0)),
    "vsmask": ((0.077, 0.0), (0.104, 0.0), (0.056, 0.0), (0.073, 0.0)),
}
MATCHED_STOI = 0.01


def verification_figure(trials: pd.DataFrame) -> Figure:
    """One cloner's trials."""
    clones = labelled(trials).sort_values("genuine", ascending=False, kind="stable")
    first = clones.iloc[0]
    title = f"{first['cloner']} clones of {first['corpus']} speech, judged by {first['verifier']}"
    return score_strips(clones, "condition", title)


def direction_table(trials: pd.DataFrame) -> pd.DataFrame:
    """Mean score and count accepted by the sexes of source and victim, each beside the paper's."""
    rows = labelled(trials).sort_values("genuine", ascending=False, kind="stable")
    rows["direction"] = rows["source_sex"] + " to " + rows["speaker_sex"]
    table: dict[str, dict[str, str]] = {}
    for condition, group in rows.groupby("condition", sort=False):
        cells = table[str(condition)] = {}
        for place, direction in enumerate(DIRECTIONS):
            own = group[group["direction"] == direction]
            cells[direction] = (
                f"{own['score'].mean():.3f}, {own['accepted'].sum()}/{len(own)}" if len(own) else ""
            )
            paper = PAPER_ROWS.get(str(condition))
            cells[f"paper: {direction}"] = "{:.3f}, {:.1f}%".format(*paper[place]) if paper else ""
    return pd.DataFrame(table).T.rename_axis("condition").reset_index()


def stoi_gaps(quality: pd.DataFrame, reference: str) -> pd.Series:
    """Each method's mean STOI less that of `reference` on the same clips."""
    stoi = quality.pivot(index="clip", columns="method", values="stoi")
    return stoi.sub(stoi[reference], axis=0).mean().drop([reference, "raw"], errors="ignore")


def matching_note(quality: pd.DataFrame, reference: str) -> str:
    gaps = stoi_gaps(quality, reference)
    near, far = gaps[gaps.abs() <= MATCHED_STOI], gaps[gaps.abs() > MATCHED_STOI]
    note = f"Within {MATCHED_STOI} of the STOI of `{reference}` on the same clips: {names(near.index)}."
    return note + (
        f" Not matched: {', '.join(f'`{n}` ({g:+.3f})' for n, g in far.items())}." if len(far) else ""
    )


def convergence_figure(rows: pd.DataFrame, used_steps: int) -> Figure:
    figure, axes = new_figure(1, 2, height_in=2.8, sharex=True)
    labels = {"encoder_cosine": "Encoder's cosine with raw", "clone_score": "Verifier's score of the clone"}
    for panel, (column, label) in zip(axes, labels.items(), strict=True):
        curves = rows.pivot(index="steps", columns="speaker", values=column)
        panel.plot(curves, color=COLOURS[0], alpha=0.3)
        panel.plot(curves.mean(axis=1), "o-", color=COLOURS[0])
        panel.axvline(used_steps, color=GREY, linestyle="--")
        panel.set(xscale="log", xlabel="Steps (dashed: those used)", ylabel=label)
    figure.suptitle("Convergence of offline PGD, for each speaker and on average", fontsize=11)
    return figure


def section(folder: Path, facts: Facts) -> Iterator[Block]:
    everything, quality = (
        read_table(folder, "trials", "verification"),
        read_table(folder, "quality", "verification"),
    )
    trials = everything[everything["cloner"] == facts["cloner"]]
    shown = quality[quality["method"].isin(trials["method"])]
    yield "## Speaker verification"
    yield (
        f"{setting(facts)} As in the paper, the cloner is `{facts['cloner']}`, and `vsmask` and the fitted "
        "baselines have its encoder in their loss. `vsmask_live` does not. Each baseline's strength was "
        "set, on clips kept for fitting, to cost the STOI that `vsmask` does. "
        f"{matching_note(shown, 'vsmask')} The PGD rows cover "
        f"{subset(trials[trials['method'] == 'offline_pgd'])}, and the other baselines "
        f"{subset(trials[trials['method'] == 'noise'])}."
    )
    yield "verification", verification_figure(trials)
    yield "verification", defence_table(trials, shown, ["condition"])
    yield from threat_warnings(trials)
    if facts["verifier"] == "ecapa":
        yield f"The same at the slides' threshold of {PUBLISHED_THRESHOLD}:"
        at_published = trials.assign(accepted=trials["score"] > PUBLISHED_THRESHOLD)
        yield "verification_at_published_threshold", acceptance_table(at_published, ["condition"])
    yield (
        "Mean score and clones accepted, from the source's sex to the victim's. The paper used the full-size "
        "AdaIN-VC on VCTK, judged by ECAPA at 0.25, with every method at one bound, so its columns give a "
        "direction only."
    )
    if trials["speaker_sex"].isin(["F", "M"]).any():
        yield "verification_by_sex", direction_table(trials)
    else:
        yield "The corpus gives no speaker's sex, so that table is left out."
    yield f"The paper runs PGD for 1,500 steps. We run {facts['pgd_steps']}. Each thin line is one clip:"
    yield "pgd_convergence", convergence_figure(read_table(folder, "convergence"), facts["pgd_steps"])

    unseen = everything[everything["cloner"] != facts["cloner"]]
    shown = quality[quality["method"].isin(unseen.loc[unseen["cloner"] != "none", "method"])]
    yield f"### Against `{facts['unseen_cloner']}`, which no defence has met"
    yield (
        f"`vsmask_live` has the shipped surrogates in its loss ({names(facts['surrogates'])}), and "
        f"the baselines are set to its STOI. {matching_note(shown, 'vsmask_live')} Cloner "
        "`none` is the speech itself, played to the verifier."
    )
    yield "verification_unseen", verification_figure(unseen[unseen["cloner"] != "none"])
    yield "verification_unseen", defence_table(unseen, quality, ["cloner", "condition"])
