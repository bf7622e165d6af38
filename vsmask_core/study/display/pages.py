"""The frame of the report and of the course's handouts. A page asks nothing of the network."""

import html
import io
from pathlib import Path

from PIL import Image

from vsmask_core.app.pages import ONE_PLAYER

HEAD = (
    '<!doctype html>\n<html lang="en"><meta charset="utf-8"><meta name="viewport" '
    'content="width=device-width, initial-scale=1">\n'
)


def page(title: str, body: str, more_css: str = "") -> str:
    css = Path(__file__).with_name("page.css").read_text("utf-8") + more_css
    head = f"<title>{html.escape(title)}</title>\n<style>\n{css}</style>\n<script>{ONE_PLAYER}</script>"
    return f"{HEAD}{head}\n{body}\n</html>\n"


def compact_picture(png: bytes) -> bytes:
    """As a JPEG, in which a spectrogram takes a sixth of the space."""
    Image.open(io.BytesIO(png)).convert("RGB").save(file := io.BytesIO(), "JPEG", quality=85, optimize=True)
    return file.getvalue()
