"""What an attack does to the speech, which alone would lower a score."""

import pandas as pd

from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.study.attacks.base import Attack
from vsmask_core.study.bench import Bench
from vsmask_core.study.defences import Defence
from vsmask_core.study.measures.quality import kept_quality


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
