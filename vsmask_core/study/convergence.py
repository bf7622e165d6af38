"""How many steps projected gradient descent needs, judged by the clones that it lets through."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from vsmask_core.cloners.base import Cloner
from vsmask_core.study.baselines import OfflinePgd
from vsmask_core.study.bench import Bench, as_pcm16


def _rows(bench: Bench, pgd: OfflinePgd, cloner: Cloner, step_counts: Sequence[int]) -> pd.DataFrame:
    # A defender clip, since a setting must not be chosen on test clips.
    speaker, source, rows = bench.speakers[0], bench.source(bench.clips[0]), []
    clip = min(bench.corpus.select("defender", speaker), key=lambda clip: abs(len(clip.load()) - 64_000))
    for steps in step_counts:
        run = OfflinePgd(replace(pgd.settings, steps=steps), pgd.encoders, trained_on=pgd.trained_on)
        protected = bench.protected(clip, run)
        clone = as_pcm16(cloner.clone(protected, source.load(), source.text))
        before, after = pgd.encoders[0].embed([clip.load(), protected])
        scores = {"encoder_cosine": float(before @ after), "clone_score": bench.score(clone, speaker)}
        rows.append({"speaker": speaker, "clip": clip.id, "steps": steps} | scores)
    return pd.DataFrame(rows)


def convergence(bench: Bench, pgd: OfflinePgd, cloner: Cloner, step_counts: Sequence[int]) -> pd.DataFrame:
    """A whole run of each length, on one clip of each speaker."""
    return bench.for_each_speaker(_rows, pgd, cloner, step_counts)
