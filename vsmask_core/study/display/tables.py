"""Result rows as tables for people to read, in notebooks and in the report alike."""

import pandas as pd

from vsmask_core.study.display.words import WHITE_BOX, model_words
from vsmask_core.study.measures.statistics import Difference, acceptance, paired_difference

#: A cloner that passes less often on raw speech says little about a defence.
LEAST_THREAT = 0.7
#: Clones with a higher word error rate cannot be said to speak their text.
MOST_WORD_ERRORS = 0.5


def rows_with(table: pd.DataFrame, **values: object) -> pd.DataFrame:
    return table[(table[list(values)] == list(values.values())).all(axis=1)]


def labelled(trials: pd.DataFrame) -> pd.DataFrame:
    """Trials with a `condition` column that says what the cloner or the verifier was given."""
    condition = trials["method"].where(trials["genuine"], "another speaker")
    return trials.assign(condition=condition.where(~trials["white_box"], condition + WHITE_BOX))


def acceptance_table(trials: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Counts, rate, interval, mean score and worst speaker for each group. `by` may name `condition`."""
    rows = acceptance(labelled(trials), by)
    return rows[by].assign(
        **{
            "accepted": [f"{r.accepted}/{r.trials} ({r.accepted / r.trials:.1%})" for r in rows.itertuples()],
            "95% interval": [f"{r.low:.0%} to {r.high:.0%}" for r in rows.itertuples()],
            "mean score": rows["score"].map("{:.3f}".format),
            "worst speaker": [f"{r.worst_speaker} ({r.worst_rate:.0%})" for r in rows.itertuples()],
        }
    )


def quality_table(quality: pd.DataFrame) -> pd.DataFrame:
    """Mean STOI and PESQ of each method, and its lowest speaker's STOI."""
    methods = quality.groupby("method", sort=False)
    lowest = quality.groupby(["method", "speaker"])["stoi"].mean().groupby("method").min()
    pesq = (
        methods["pesq"]
        .mean()
        .map(lambda score: "left out: no pesq package" if pd.isna(score) else f"{score:.2f}")
    )
    columns = {
        "STOI": methods["stoi"].mean().map("{:.3f}".format),
        "lowest speaker's STOI": lowest.map("{:.3f}".format),
        "PESQ": pesq,
    }
    for column, heading in (("dnsmos", "DNSMOS"), ("distillmos", "Distill-MOS")):
        if column in quality and quality[column].notna().any():
            columns[heading] = methods[column].mean().map("{:.2f}".format)
    return pd.DataFrame(columns, index=pesq.index).reset_index()


def defence_table(trials: pd.DataFrame, quality: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Acceptance with what each method costs the listener beside it. `by` names `condition`."""
    methods = labelled(trials).query("genuine").drop_duplicates("condition").set_index("condition")["method"]
    table = acceptance_table(trials, by)
    costs = quality_table(quality).drop(columns="lowest speaker's STOI")
    return table.assign(method=table["condition"].map(methods)).merge(costs, "left").drop(columns="method")


def figure_text(trials: pd.DataFrame) -> str:
    """One group of trials in a line: count, rate and interval."""
    row = acceptance_table(trials.assign(group=0), ["group"]).iloc[0]
    return f"{row['accepted']}{WHITE_BOX * bool(trials['white_box'].any())}, interval {row['95% interval']}"


def share_text(trials: pd.DataFrame) -> str:
    """For a sentence, as in "3 of 12 (25%)"."""
    accepted, marked = trials["accepted"].astype(bool), ", white-box" * bool(trials["white_box"].any())
    return f"{accepted.sum()} of {len(trials)} ({accepted.mean():.0%}{marked})"


def worst_group(trials: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """The group of trials that passes most often, or in a tie has the highest mean score."""
    groups = (group for _, group in trials.groupby(by))
    return max(groups, key=lambda group: (group["accepted"].mean(), group["score"].mean()))


def word_error_table(words: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    totals = words.groupby(by, sort=False)[["word_errors", "words"]].sum().reset_index()
    return totals[by].assign(
        **{"word error rate": [f"{r.word_errors / r.words:.1%} of {r.words}" for r in totals.itertuples()]}
    )


def threat_warnings(trials: pd.DataFrame) -> list[str]:
    """A sentence for each cloner too weak on raw speech for a defence against it to mean much."""
    raw = trials.query("genuine and method == 'raw' and attack == 'none' and cloner != 'none'")
    return [
        f"{model_words(cloner)} passes only {rate:.0%} of trials on raw speech, so its rows say little about "
        "a defence."
        for cloner, rate in raw.groupby("cloner")["accepted"].mean().items()
        if rate < LEAST_THREAT
    ]


def word_warnings(words: pd.DataFrame) -> list[str]:
    """A sentence for each cloner whose clones of raw speech are not heard to say their text."""
    raw = words.query("method == 'raw' and cloner != 'none'")
    totals = raw.groupby("cloner")[["word_errors", "words"]].sum()
    return [
        f"The clones of the cloner *{model_words(cloner)}* do not say their text clearly: the word error "
        f"rate is {rate:.0%}. A verifier hears only the voice, and would pass a copy of the reference too."
        for cloner, rate in (totals["word_errors"] / totals["words"]).items()
        if rate > MOST_WORD_ERRORS
    ]


def score_difference(difference: Difference) -> str:
    mean, low, high = difference.score
    return f"{mean:+.3f}" + (f" ({low:+.3f} to {high:+.3f})" if difference.speakers > 1 else "")


def paired_table(trials: pd.DataFrame, reference: str, by: list[str]) -> pd.DataFrame:
    """Each defence less the method `reference`, paired over speakers, within each group of `by`."""
    rows, own = [], labelled(trials[trials["genuine"] & (trials["method"] != "raw")])
    for key, group in own[own["method"] != reference].groupby([*by, "condition"], sort=False):
        labels = dict(zip([*by, "condition"], key, strict=True))
        if difference := paired_difference(
            group, rows_with(own, method=reference, **{c: labels[c] for c in by})
        ):
            rate = "{:+.0f} ({:+.0f} to {:+.0f})".format(*(100 * share for share in difference.rate))
            figures = {"accepted, in points": rate, "mean score": score_difference(difference)}
            rows.append(labels | {"less": reference, "speakers": difference.speakers} | figures)
    return pd.DataFrame(rows)
