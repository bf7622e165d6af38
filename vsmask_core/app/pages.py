"""HTML pages that hold their own audio, and so work as one file and ask nothing of the network."""

import base64
import hashlib
import io
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

import jinja2
import soundfile
from torch import Tensor

TEMPLATES = Path(__file__).with_name("templates")
# `play` does not bubble, so it is caught on its way down.
ONE_PLAYER = """document.addEventListener("play", ({ target }) => {
  for (const player of document.querySelectorAll("audio")) if (player !== target) player.pause();
}, true);"""


def sounds(clips: Mapping[str, Tensor], rate_hz: int) -> dict[str, str]:
    """Each clip, (samples,), as a player's source. They share one gain, so a quiet clip sounds quiet."""
    peak, sources = max(1.0, *(float(clip.abs().max()) for clip in clips.values())), {}
    for title, clip in clips.items():
        soundfile.write(file := io.BytesIO(), (clip / peak).numpy(), rate_hz, "PCM_16", format="FLAC")
        sources[title] = f"data:audio/flac;base64,{base64.b64encode(file.getvalue()).decode()}"
    return sources


def write_page(path: Path, template: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["clock"] = lambda seconds: str(timedelta(seconds=round(seconds)))
    script_sha256 = base64.b64encode(hashlib.sha256(ONE_PLAYER.encode()).digest()).decode()
    page = environment.get_template(template).render(values, script=ONE_PLAYER, script_sha256=script_sha256)
    # A file's name need not be valid Unicode.
    path.write_text(page, "utf-8", "replace", newline="\n")
