"""The widget that brings a file, or a recording from the microphone, into the kernel's memory."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from anywidget import AnyWidget
from traitlets import Int

from vsmask_core.listening.panel.own_voice import LONGEST_S

LARGEST_MB = 100


class Recorder(AnyWidget):
    """Files arrive in pieces. ipywidgets' own upload is one message, and Jupyter drops those over 10 MiB."""

    _esm = Path(__file__).with_suffix(".js").read_text("utf-8")
    largest_bytes = Int(LARGEST_MB * 10**6, read_only=True).tag(sync=True)
    longest_s = Int(LONGEST_S, read_only=True).tag(sync=True)

    def __init__(self, on_file: Callable[[str, bytes], None], on_refusal: Callable[[str], None]) -> None:
        super().__init__()
        self._on_file, self._on_refusal = on_file, on_refusal
        self._received = bytearray()
        self.on_msg(self._receive)

    def discard(self) -> None:
        """Release the microphone, if it is recording, and drop what it heard."""
        self.send("discard")

    def _receive(self, _widget: AnyWidget, message: dict[str, Any], buffers: list[memoryview]) -> None:
        name, size_bytes = message["name"], message["size_bytes"]
        if message["offset_bytes"] == 0:
            self._received.clear()
        if size_bytes > self.largest_bytes:
            self._on_refusal(f"{name} is larger than {LARGEST_MB} MB. Shorten it, or use `vsmask fit`.")
        elif message["offset_bytes"] != len(self._received):
            self._on_refusal(f"A part of {name} was lost on the way. Choose it again.")
        else:
            self._received += b"".join(buffers)
            if len(self._received) >= size_bytes:
                content, self._received = bytes(self._received), bytearray()
                self._on_file(name, content)
