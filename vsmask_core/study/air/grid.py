"""How much of the simulation runs: each speaker costs a fit, and each level two clones of every clip."""

from collections.abc import Sequence

from vsmask_core.errors import VSMaskError
from vsmask_core.study.air.summary import PAPER_LEVEL_DB

LEVELS_DB, DEMO_LEVELS_DB = (-20, -10, -5, 0), (-10, 0)
#: The most speakers, and clips of each.
SUBSET, DEMO_SUBSET = (4, 3), (1, 1)


def victims(speakers: int, clips: int, corpus: str, full_grid: bool) -> tuple[int, int]:
    """The counts asked for, where 0 means all, cut down to the subset unless `full_grid`."""
    if full_grid:
        return speakers, clips
    most_speakers, most_clips = DEMO_SUBSET if corpus == "demo" else SUBSET
    return min(speakers or most_speakers, most_speakers), min(clips or most_clips, most_clips)


def playback_levels_db(asked: Sequence[float], corpus: str, full_grid: bool) -> list[float]:
    """The levels asked for, or else the usual ones, and always the one that stands for the paper's."""
    if not isinstance(asked, list | tuple) or not all(isinstance(level, int | float) for level in asked):
        raise VSMaskError(f"levels_db is {asked!r}. Give a list of numbers, such as [-15, 5].")
    usual = DEMO_LEVELS_DB if corpus == "demo" and not full_grid else LEVELS_DB
    return sorted({*(asked or usual), PAPER_LEVEL_DB})
