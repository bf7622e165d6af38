"""What a defence costs the listener."""

from torch import Tensor

from vsmask_core.media.quality import HAS_PESQ, quality_scores
from vsmask_core.study.cache import fingerprint, remembered


def kept_quality(raw: Tensor, treated: Tensor) -> dict[str, float]:
    """`quality_scores`, from the cache where it can be."""
    key, inputs = fingerprint(code=__name__), (HAS_PESQ, raw, treated)
    return remembered("quality", key, inputs, lambda: quality_scores(raw, treated))
