"""Band constraints: where the filter can act, and by how many decibels.

The filter's gain in dB at any frequency is a weighted average of the band gains, with non-negative weights.
So it cannot leave the range of the bands around it, and bounding the bands bounds the whole curve.
"""

import numpy as np
import torch
from torch import Tensor

BAND_COUNT = 80
TOP_HZ = 8_000.0
EDGES_HZ = (1_600.0, 4_000.0)
#: Low, mid and high, from the paper: ears are keenest between the edges, so that region gets least.
PAPER_WEIGHTS = (1.15, 0.85, 1.0)
#: The deepest bound up to which the room left for ripple in `band_limits_db` is enough.
MAX_BOUND_DB = 18.5
#: Up to here a boost stays within the bound, but the ripple may cut a narrow notch that is deeper.
MAX_BOOST_DB = 30.0

# Spaced like the mel scale, but never closer than the 50 Hz that a 30 ms filter resolves.
_KNEE_HZ = 3_000.0
CENTRES_HZ = torch.from_numpy(np.geomspace(_KNEE_HZ, _KNEE_HZ + TOP_HZ, BAND_COUNT) - _KNEE_HZ)
_WIDTHS_HZ = 0.55 * torch.gradient(CENTRES_HZ)[0]


def epsilon_to_db(epsilon: float) -> float:
    """Read the paper's ε on AdaIN-VC's mel scale, where 0 to 1 spans 100 dB, so that ε = 0.1 is 10 dB."""
    return 100 * epsilon


def bound_db(frequencies_hz: Tensor, strength_db: float, weights: tuple[float, float, float]) -> Tensor:
    """The largest boost or cut allowed at each frequency."""
    region = torch.bucketize(frequencies_hz.double(), torch.tensor(EDGES_HZ).double(), right=True)
    return strength_db * torch.tensor(weights)[region]


def band_limits_db(strength_db: float, weights: tuple[float, float, float]) -> Tensor:
    """The limit of each band's gain, (bands,). A band that reaches across an edge takes the tighter side."""
    below, above = (bound_db(CENTRES_HZ + side * 3 * _WIDTHS_HZ, strength_db, weights) for side in (-1, 1))
    # A filter of finite length ripples around the curve it was given, and more so the deeper the curve.
    ripple_share = 0.018 + 0.0006 * min(strength_db * max(weights), MAX_BOUND_DB) ** 2
    return (1 - ripple_share) * torch.minimum(below, above)


def band_shapes(frequencies_hz: Tensor) -> Tensor:
    """Each band's share of each frequency, (bands, frequencies). The top band owns all above 8 kHz."""
    distances = (frequencies_hz.double().clamp(max=2 * TOP_HZ) - CENTRES_HZ[:, None]) / _WIDTHS_HZ[:, None]
    shapes = (-0.5 * distances**2).softmax(0)
    # Far tails would become denormal floats, which are many times slower to multiply.
    return shapes * (shapes > 1e-9)
