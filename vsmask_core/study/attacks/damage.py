"""What an attack does to the speech, which alone would lower a score."""

import pandas as pd
from torch import Tensor

from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.study.attacks.base import Attack
from vsmask_core.study.bench import Bench
from vsmask_core.study.defences import Defence
from vsmask_core.study.measures.quality import kept_quality


def snr_db(raw: Tensor, treated: Tensor) -> float:
    """The signal-to-noise ratio of `treated`, whatever its level: the part along `raw` against the rest."""
    signal = raw * (raw @ treated) / (raw @ raw)
    return float(10 * (signal.square().sum() / ((treated - signal).square().sum() + 1e-12)).log10())


def attacked_quality(bench: Bench, defence: Defence, attack: Attack) -> pd.DataFrame:
    """PESQ, STOI and SNR of each attacked clip against the raw one, and the length of the whole reference."""
    return bench.for_each_speaker(_attacked_quality, defence, attack)


def _attacked_quality(bench: Bench, defence: Defence, attack: Attack) -> pd.DataFrame:
    labels = {"method": defence.name, "trained_on": defence.trained_on, "attack": attack.name}
    rows = []
    for clip, reference in zip(bench.clips, bench.clones(None, defence, attack), strict=True):
        scores = kept_quality(raw := clip.load(), reference[: len(raw)])
        scores |= {"snr_db": snr_db(raw, reference[: len(raw)]), "reference_s": len(reference) / FIT_RATE_HZ}
        rows.append({"speaker": clip.speaker, "clip": clip.id} | labels | scores)
    return pd.DataFrame(rows)
