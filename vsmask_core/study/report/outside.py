"""An outside system. Each is an experiment of its own, `outside_<name>`, and gets a section."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from vsmask_core.study.outside.returns import SCORED
from vsmask_core.study.report.blocks import Block, Facts, setting
from vsmask_core.study.results import read_table
from vsmask_core.study.tables import acceptance_table, quality_table, threat_warnings

PREFIX = "outside_"


def summary(folder: Path, facts: Facts) -> tuple[pd.DataFrame, list[str]]:
    """Acceptance with the missing clips and the quality beside it, and what to know when reading it."""
    name = facts["system"]
    trials, quality, clips = (
        read_table(folder, table, PREFIX + name) for table in ("trials", "quality", "outside_clips")
    )
    lost = clips[clips["status"] != SCORED]
    methods = list(dict.fromkeys(["raw", *clips["method"]]))
    tables = []
    for cloner, rows in trials.groupby("cloner", sort=False):
        # Every method gets its row, even if none of its clips came back.
        for method, genuine in [*((method, True) for method in methods), ("raw", False)]:
            group = rows[(rows["method"] == method) & (rows["genuine"] == genuine)]
            table = pd.DataFrame({"condition": [method if genuine else "another speaker"]})
            table = acceptance_table(group, ["condition"]) if len(group) else table
            table.insert(0, "cloner", cloner)
            table.insert(2, "missing", f"{(lost['method'] == method).sum()} of {facts['clips']}")
            tables.append(table.assign(method=method if genuine else ""))
    table = pd.concat(tables).merge(quality_table(quality)[["method", "STOI", "PESQ"]], "left", "method")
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
    if facts["unmatched_files"]:
        notes.append(f"Recordings that match no id, and were left out: {facts['unmatched_files']}.")
    unmeasured = len(clips) - len(lost) - (quality["method"] == name).sum()
    if facts["kind"] == "defence" and unmeasured:
        notes.append(
            f"STOI and PESQ leave out {unmeasured} of the scored clips, whose length or timing differs from "
            "the original's. Remove the defence's delay and padding to have them measured."
        )
    return table.drop(columns="method").fillna(""), notes


def section(folder: Path, facts: Facts) -> Iterator[Block]:
    table, notes = summary(folder, facts)
    yield f"## Outside {facts['kind']} `{facts['system']}`"
    yield f"{setting(facts)} The audio was made elsewhere. STOI and PESQ are those of the cloner's reference."
    yield PREFIX + facts["system"], table
    yield from notes
