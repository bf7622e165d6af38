"""What defines a protection, and the two presets."""

import math
from dataclasses import dataclass, replace
from typing import Any

from vsmask_core.errors import VSMaskError
from vsmask_core.method.bands import MAX_BOOST_DB, PAPER_WEIGHTS, epsilon_to_db

BLOCK_S = 0.01
FIT_RATE_HZ = 16_000
#: The strengths at which cuts are bounded as strictly as boosts. The baselines keep to these.
STRENGTH_RANGE_DB = (0.5, 16.0)
MAX_STRENGTH_DB = 26.0


def blocks(duration_s: float) -> int:
    return round(duration_s / BLOCK_S)


@dataclass(frozen=True)
class Settings:
    """Everything that shapes a profile. Start from `preset` and change what you need."""

    preset: str
    #: The bound on the filter's gain, which each region multiplies by its band weight.
    strength_db: float
    band_weights: tuple[float, float, float]
    #: Hidden units of the `live` network, or channels of the `paper` network's first layer (32 in the paper).
    width: int
    #: t, Δt and γ of the `paper` network. `live` hears all of the past and emits one block without a gap.
    window_s: float
    gap_s: float
    emit_s: float
    #: Standard deviation of the fresh noise on the gains before they are bounded.
    jitter: float
    #: `decoy` is the paper's objective. `disguise` stops at a stranger's score and aims at a secret voice.
    aim: str
    #: λ: how much leaving one's own voice counts against reaching the other.
    push_weight: float
    #: Price of audible damage in the loss. The paper has none.
    quality_weight: float
    #: Within that damage, how much lost intelligibility counts against lost quality.
    garbling_weight: float
    #: The encoders also hear the speech up to this share faster and slower. The paper's do not.
    speed_spread: float
    steps: int
    learning_rate: float
    #: The most fits that are made, each with a lower price on damage, until one passes its check.
    rounds: int

    def __post_init__(self) -> None:
        limits = {
            "strength_db": (STRENGTH_RANGE_DB[0], MAX_STRENGTH_DB),
            "width": (2, 1024),
            "window_s": (BLOCK_S, 10),
            "gap_s": (0, 10),
            "emit_s": (BLOCK_S, 10),
            "jitter": (0, 10),
            "push_weight": (0, 100),
            "quality_weight": (0, 1000),
            "garbling_weight": (0, 100),
            "rounds": (1, 10),
            "speed_spread": (0, 0.5),
            "steps": (1, math.inf),
            "learning_rate": (1e-6, 1),
        }
        for name, (low, high) in limits.items():
            if not low <= getattr(self, name) <= high:
                raise VSMaskError(f"{name} must be between {low} and {high}, not {getattr(self, name)}.")
        if len(self.band_weights) != 3 or not all(0.5 <= weight <= 1.5 for weight in self.band_weights):
            raise VSMaskError(f"band_weights must be three numbers from 0.5 to 1.5, not {self.band_weights}.")
        if self.strength_db * max(self.band_weights) > MAX_BOOST_DB:
            raise VSMaskError(
                f"strength_db times a band weight must not exceed {MAX_BOOST_DB} dB. Lower one."
            )
        if self.aim not in ("decoy", "disguise"):
            raise VSMaskError(f"There is no aim {self.aim!r}. Choose decoy or disguise.")
        if self.preset not in ("live", "paper"):
            raise VSMaskError(f"There is no preset {self.preset!r}. Choose live or paper.")
        if self.preset == "live" and (self.window_s, self.gap_s, self.emit_s) != (BLOCK_S, 0, BLOCK_S):
            raise VSMaskError(
                "window_s, gap_s and emit_s belong to the paper preset; live has no gap to set."
            )

    @property
    def header_blocks(self) -> int:
        """t + Δt: how long the stream runs before the first prediction applies."""
        return blocks(self.window_s) + blocks(self.gap_s)


PRESETS = {
    "live": Settings(
        preset="live",
        strength_db=25.0,
        band_weights=PAPER_WEIGHTS,
        width=128,
        window_s=BLOCK_S,
        gap_s=0.0,
        emit_s=BLOCK_S,
        jitter=0.03,
        aim="disguise",
        push_weight=0.625,
        quality_weight=0.03,
        garbling_weight=6.0,
        speed_spread=0.19,
        steps=250,
        learning_rate=1e-2,
        rounds=3,
    ),
    "paper": Settings(
        preset="paper",
        strength_db=epsilon_to_db(0.1),
        band_weights=PAPER_WEIGHTS,
        width=8,
        window_s=1.25,
        gap_s=0.4,
        emit_s=0.4,
        jitter=0.1,
        aim="decoy",
        push_weight=1.0,
        quality_weight=0.0,
        garbling_weight=3.75,
        speed_spread=0.0,
        steps=150,
        learning_rate=5e-3,
        rounds=1,
    ),
}
#: Changes to `live` that drive a voice to its opposite. It is the refit attack's loss, and the defence that
#: this attack undoes best.
OPPOSITE: dict[str, Any] = {
    "strength_db": 16.0,
    "aim": "decoy",
    "push_weight": 30.0,
    "quality_weight": 0.03,
    "garbling_weight": 3.75,
    "jitter": 0.1,
}


def preset(name: str = "live", **changes: Any) -> Settings:
    """A preset with some fields changed. A change of None keeps the preset's value.

    Chosen settings are used as they are: any change also means one round, unless `rounds` is given.
    """
    if name not in PRESETS:
        raise VSMaskError(f"There is no preset {name!r}. Choose {' or '.join(PRESETS)}.")
    given = {key: value for key, value in changes.items() if value is not None}
    settings = replace(PRESETS[name], **given)
    return settings if settings == PRESETS[name] else replace(settings, rounds=given.get("rounds", 1))
