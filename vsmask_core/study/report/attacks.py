"""Adaptive attacks."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from vsmask_core.study.attacks.summary import attack_table, attacks_figure, control_verdicts
from vsmask_core.study.report.blocks import Block, Facts, names, setting, subset
from vsmask_core.study.results import read_table
from vsmask_core.study.tables import threat_warnings

#: The slides' table of adaptive methods.
PAPER_SCORES = {
    "none": "0.096",
    "denoiser": "0.090",
    "down_up_24k": "0.078",
    "quantise_4bit": "0.082",
    "mel_128": "0.080",
    "lpc_10": "0.073",
}


def beside_paper(table: pd.DataFrame) -> pd.DataFrame:
    """An `attack_table` by cloner, with the slides' scores."""
    scores = table["attack"].map(PAPER_SCORES).where(table["condition"] == "vsmask")
    table = table.assign(**{"paper: mean score": scores.fillna("")})
    return table.sort_values("cloner", kind="stable", ignore_index=True)


def _attackers(quality: pd.DataFrame, facts: Facts) -> str:
    lengths_s = quality.query("method == 'vsmask_live'").groupby("attack")["reference_s"].mean()
    first, second = (len(fold) for fold in facts["folds"])
    return (
        f"A clip lasts {lengths_s['none']:.1f} s on average. `pooled_minute` joins it to the victim's other "
        f"protected clips ({lengths_s['pooled_minute']:.0f} s in all), and `mixed_clean` to "
        f"{lengths_s['mixed_clean'] - lengths_s['none']:.0f} s of speech that was never protected. "
        "`best_of_N` keeps the one of N clones that the verifier itself scores highest, so it has one trial "
        f"for each victim. `purifier` ({facts['purifier_steps']} steps) and `adversarial_training` "
        f"({facts['tuning_steps']} steps) train on other speakers' speech before and after the defence that "
        f"they meet, in two folds of {first} and {second} speakers; their `raw` rows use the models trained "
        "against `vsmask_live`. An attacker with more speakers and more time may do better. Both inversions "
        "hold the victim's profile, and leave raw speech as it is."
    )


def _subsets(trials: pd.DataFrame) -> str:
    """A line for each set of attacks that ran on the same amount of speech."""
    lines: dict[tuple[str, str, str], list[str]] = {}
    attacked = trials[trials["genuine"] & (trials["attack"] != "none")]
    for (method, attack), rows in attacked.groupby(["method", "attack"], sort=False):
        lines.setdefault((method, subset(rows), names(rows["cloner"].unique())), []).append(attack)
    return "\n".join(
        f"- On `{method}`, {amount}, through {cloners}: {names(attacks)}."
        for (method, amount, cloners), attacks in sorted(lines.items())
    )


def section(folder: Path, facts: Facts) -> Iterator[Block]:
    trials, quality = read_table(folder, "trials", "attacks"), read_table(folder, "attack_quality", "attacks")
    yield "## Adaptive attacks"
    yield f"{setting(facts)} The attacks ran on these parts of it:"
    yield _subsets(trials)
    yield _attackers(quality, facts)
    yield "attacks", attacks_figure(trials, quality)
    yield "An attack that fails may be broken. These positive controls meet a defence that they should beat:"
    yield "\n".join(f"- {verdict}" for verdict in control_verdicts(trials))
    yield (
        f"As controls, `noise` is {facts['noise_snr_db']:g} dB under the speech, and `periodic` is fitted "
        f"on the surrogates at {facts['periodic_strength_db']:g} dB. Neither is matched in STOI."
    )
    yield "Damage alone lowers a score, so read each row against its STOI and `raw` under the same attack."
    yield "attacks", beside_paper(attack_table(trials, quality))
    yield from threat_warnings(trials)
    yield (
        "The paper's column is for its own predictor, cloner and verifier, and the slides name neither their "
        "denoiser nor their number of bits, so it gives a direction only. They give no figure for "
        "adversarial training."
    )
