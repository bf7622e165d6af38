"""The panel: one widget, which passes messages between its two tabs and the browser."""

from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from anywidget import AnyWidget

from vsmask_core.listening.panel.comparing import CompareTab
from vsmask_core.listening.panel.lab import DEFAULT, Lab
from vsmask_core.listening.panel.recording import OwnVoiceTab


def _source(*names: str) -> str:
    return "\n".join(Path(__file__).with_name(name).read_text("utf-8") for name in names)


class Panel(AnyWidget):
    """The user's own voice gets `own_fit_steps`, or else the preset's.

    A kernel has one panel. A new one stops the last one's comparison, and takes over its own voice and fit.
    """

    # A widget is one module, so the files are joined.
    _esm = _source("player.js", "recorder.js", "tabs.js")
    _css = _source("panel.css")
    _latest: ClassVar["Panel | None"] = None  # noqa: UP037 (traitlets reads this while it builds the class)

    def __init__(self, lab: Lab, own_fit_steps: int = 0) -> None:
        super().__init__()
        last, Panel._latest = Panel._latest, self
        self.compare = CompareTab(lab)
        self.own_voice: OwnVoiceTab = last.own_voice if last else OwnVoiceTab()
        self.own_voice.steps = own_fit_steps or DEFAULT.steps
        self._tabs = {"compare": self.compare, "own_voice": self.own_voice}
        for name, tab in self._tabs.items():
            tab.send = partial(self._send_from, name)
        self.on_msg(lambda _widget, message, buffers: self._tabs[message["tab"]].handle(message, buffers))
        if last:
            last.compare.stop()
            last.close()

    def _send_from(self, tab: str, message: dict[str, Any], buffers: list[bytes]) -> None:
        self.send(message | {"tab": tab}, buffers)

    def __repr__(self) -> str:
        """What a page without widgets shows."""
        return "The listening panel. It needs a running kernel: `make lab` starts one."
