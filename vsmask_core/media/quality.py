"""What a change to speech costs the listener."""

import math
from contextlib import suppress
from importlib.util import find_spec

from pystoi import stoi
from torch import Tensor

from vsmask_core.method.settings import FIT_RATE_HZ

#: The pesq package needs a compiler, so it is optional. The tables say when it was left out.
HAS_PESQ = find_spec("pesq") is not None


def quality_scores(raw: Tensor, protected: Tensor) -> dict[str, float]:
    """Wide-band PESQ (1 to 4.64; NaN without the package) and STOI (0 to 1) of 16 kHz clips, (samples,)."""
    pesq_score = math.nan
    if HAS_PESQ and protected.any():  # it divides by the level
        from pesq import PesqError, pesq

        with suppress(PesqError):  # it finds no utterance in a silent or very short clip
            pesq_score = pesq(FIT_RATE_HZ, raw.numpy(), protected.numpy(), "wb")
    return {"pesq": float(pesq_score), "stoi": float(stoi(raw.numpy(), protected.numpy(), FIT_RATE_HZ))}
