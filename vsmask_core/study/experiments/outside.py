"""An outside system. Each is an experiment of its own, `outside_<name>`, and gets a section."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from vsmask_core.study.display.tables import (
    acceptance_table,
    quality_table,
    rows_with,
    threat_warnings,
    word_error_table,
    word_warnings,
)
from vsmask_core.study.experiments.attacks import attacks_figure
from vsmask_core.study.experiments.base import Block, Experiment, Results, paired
from vsmask_core.study.experiments.cloners import cloners_figure
from vsmask_core.study.outside.exchange import SCORED
from vsmask_core.study.running.results import Facts


@dataclass(frozen=True, kw_only=True)
class OutsideFacts(Facts):
    system: str
    #: `cloner` or `defence`.
    kind: str
    export_sha256: str
    audio_sha256: str
    unmatched_files: int
    whisper: str = ""


def _quality(results: Results[OutsideFacts]) -> pd.DataFrame:
    """Of the references, before and after each attack."""
    attacked = [results.table("attack_quality")] if "attack_quality" in results.tables else []
    return pd.concat([results.table("quality").assign(attack="none"), *attacked])


def summary(results: Results[OutsideFacts]) -> tuple[pd.DataFrame, list[str]]:
    """Acceptance with the missing clips and the quality beside it, and what to know when reading it."""
    facts, name, trials, quality = results.facts, results.facts.system, results.trials, _quality(results)
    clips = results.table("outside_clips").reindex(columns=["method", "attack", "status"])
    clips["attack"] = clips["attack"].astype(object).fillna("none")  # the first runs had no attacks
    lost = clips[clips["status"] != SCORED]
    # Every condition gets its row, even if none of its clips came back.
    pairs = dict.fromkeys([("raw", "none"), *zip(clips["method"], clips["attack"], strict=True)])
    tables = []
    for cloner, rows in trials.groupby("cloner", sort=False):
        for method, attack, genuine in [*((*pair, True) for pair in pairs), ("raw", "none", False)]:
            group, costs, missing = (
                rows_with(each, method=method, attack=attack) for each in (rows, quality, lost)
            )
            table = pd.DataFrame({"condition": [method if genuine else "another speaker"]})
            table = (
                acceptance_table(own, ["condition"])
                if len(own := rows_with(group, genuine=genuine))
                else table
            )
            table.insert(0, "cloner", cloner)
            table.insert(2, "attack", attack)
            table.insert(3, "missing", f"{len(missing)} of {results.setup.clips}")
            tables.append(
                table.join(quality_table(costs)[["STOI", "PESQ"]]) if genuine and len(costs) else table
            )
    table = pd.concat(tables, ignore_index=True)
    table["accepted"] = table["accepted"].fillna("not scored")

    notes = threat_warnings(trials)
    if not (trials["method"] == "raw").any():
        notes.append(f"No clone of raw speech was scored, so nothing shows that `{name}` can pass at all.")
    if len(lost):
        reasons = ", ".join(f"{count} {status}" for status, count in lost["status"].value_counts().items())
        notes.append(
            f"Missing: {reasons}. They count neither as accepted nor as defended, and any of them might have "
            "passed. `results/outside_clips.csv` lists them."
        )
    if facts.unmatched_files:
        notes.append(f"Recordings that match no id, and were left out: {facts.unmatched_files}.")
    unmeasured = len(clips) - len(lost) - (quality["method"] == name).sum()
    if facts.kind == "defence" and unmeasured:
        notes.append(
            f"STOI and PESQ leave out {unmeasured} of the scored clips, whose length or timing differs from "
            "the original's. Remove the defence's delay and padding to have them measured."
        )
    if "words" in results.tables:
        notes += word_warnings(results.table("words"))
    elif facts.kind == "cloner":
        notes.append("No words were counted, so nothing shows that the clones say their text.")
    return table.fillna(""), notes


def section(results: Results[OutsideFacts]) -> Iterator[Block]:
    (table, notes), facts, name = summary(results), results.facts, results.name
    yield f"## Outside {facts.kind} `{facts.system}`"
    yield (
        f"Its audio was made elsewhere, from {results.setup.clips} clips of {results.setup.speakers} "
        "speakers, and only scored here. STOI and PESQ are those of the cloner's reference."
    )
    yield name, table
    yield from notes
    if len(plain := rows_with(results.trials, attack="none")):
        yield name, cloners_figure(plain)
    if len(plain) < len(results.trials):
        yield f"{name}_attacks", attacks_figure(results.trials, _quality(results))
    yield from paired(name, results.trials, results.live, ["cloner", "attack"])
    if "words" in results.tables and len(words := results.table("words")):
        yield f"Words that `{facts.whisper}` gets wrong in the clones:"
        yield f"{name}_words", word_error_table(words, ["method"])


#: Its name is the start of each system's.
EXPERIMENT = Experiment("outside_", OutsideFacts, section, covers=lambda trials, _: trials["attack"].notna())
