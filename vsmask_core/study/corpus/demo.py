"""The synthetic voices that ship with the package."""

import csv

from vsmask_core.study.corpus.clips import Clip, Corpus
from vsmask_core.training.decoys import VOICES_DIR


def demo_voices() -> Corpus:
    """Four victims with `defender`, `test` and `enrol` clips, and four other voices with `decoy` clips."""
    with (VOICES_DIR / "manifest.csv").open(encoding="utf-8", newline="") as file:
        clips = tuple(
            Clip(row["clip"], row["speaker"], row["sex"], row["role"], VOICES_DIR / row["path"], row["text"])
            for row in csv.DictReader(file)
        )
    return Corpus("demo", clips, seen=frozenset(c.speaker for c in clips if c.role == "defender"))
