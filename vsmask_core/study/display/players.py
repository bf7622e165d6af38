"""Audio players for notebooks."""

import html
from collections.abc import Mapping

from IPython.display import HTML, Audio
from torch import Tensor

from vsmask_core.method.settings import FIT_RATE_HZ


def players(clips: Mapping[str, Tensor]) -> HTML:
    """A player for each 16 kHz clip, by title. They share one gain, so a quiet clip sounds quiet."""
    peak, rows = max(1.0, *(float(clip.abs().max()) for clip in clips.values())), ""
    for title, clip in clips.items():
        player = Audio((clip / peak).numpy(), rate=FIT_RATE_HZ, normalize=False)
        rows += f"<tr><td>{html.escape(title)}</td><td>{player._repr_html_()}</td></tr>"
    return HTML(f"<table>{rows}</table>")
