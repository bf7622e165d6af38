"""The Your voice tab: taking a file in, fitting it, and forgetting it."""

from typing import Any

from IPython.core.getipython import get_ipython

from vsmask_core.app.fit import MIN_RECORDED_S
from vsmask_core.listening.panel.lab import DEFAULT, STRENGTHS_DB
from vsmask_core.listening.panel.own_voice import LONGEST_S, Upload
from vsmask_core.listening.panel.progress import Report
from vsmask_core.listening.panel.tab import QUALITY_WEIGHTS, Menu, Tab, explained
from vsmask_core.listening.panel.view import View

LARGEST_MB = 100
INVITATION = (
    f"Upload or record your own voice. The fit needs {MIN_RECORDED_S} s of speech, and a minute protects "
    f"better. The limits are {LARGEST_MB} MB and {LONGEST_S // 60} minutes. The audio goes to the computer "
    "that runs this notebook, and is not kept there."
)
SEVERAL_VOICES = (
    "It seems to hold several voices. A profile protects one, so use that speaker's speech alone."
)
FORGOTTEN = "Stopped. The recording and its profile are gone."


class OwnVoiceTab(Tab):
    def __init__(self) -> None:
        super().__init__()
        self.steps = DEFAULT.steps
        self.upload: Upload | None = None
        #: What became of the last file or request. It never takes the place of a result.
        self.notice = ""
        self._candidate: Upload | None = None
        self._received = bytearray()
        #: This upload's profiles by their choice, so that trying another setting loses none.
        self._kept: dict[str, View] = {}
        #: The fit that is wanted, and the choice that it is for.
        self._fit: tuple[object, str] | None = None
        if shell := get_ipython():
            # A kernel that is slow to shut down is killed before Python's own clean-up has run.
            shell.observe(lambda _change: self._forget(), "exit_now")

    def _forget(self) -> None:
        self._consider(None)
        self._replace(None)
        self._received.clear()

    def menus(self) -> dict[str, Menu]:
        return {
            "Strength": self.menu("Strength", STRENGTHS_DB, DEFAULT.strength_db),
            "Quality": self.menu("Quality", QUALITY_WEIGHTS),
        }

    def described(self) -> str:
        return f"{self.upload.name} · {super().described()}" if self.upload else ""

    def state(self) -> dict[str, Any]:
        upload = self.upload
        return {
            "notes": [
                f"{upload.name} gives the fit {upload.speech_s} s of speech." if upload else INVITATION
            ],
            "warnings": [SEVERAL_VOICES] if upload and upload.several_voices else [],
            "notice": self.notice,
            "can_fit": self._can_fit(),
            "largest_bytes": LARGEST_MB * 10**6,
            "longest_s": LONGEST_S,
        }

    def act(self, message: dict[str, Any], buffers: list[memoryview]) -> None:
        match message:
            case {"action": "piece", "name": name, "offset_bytes": offset_bytes, "size_bytes": size_bytes}:
                self._receive(name, offset_bytes, size_bytes, b"".join(buffers))
            case {"action": "choose"} if self.described() in self._kept:
                self.view, self.caption = self._kept[self.described()], self.described()
            case {"action": "fit"} if self.upload and self._can_fit():
                self._start_fit(self.upload)
            case {"action": "forget"}:
                self._forget()
                self.notice = FORGOTTEN

    def _can_fit(self) -> bool:
        """Not while this very choice is being fitted, nor once it has given a profile."""
        running = self.progress and self._fit and self._fit[1] == self.described()
        return bool(self.upload and not running and self.described() not in self._kept)

    def _start_fit(self, upload: Upload) -> None:
        strength_db, quality_weight = (menu.value for menu in self.menus().values())
        self._fit = this = (object(), self.described())
        self.notice, kept = "", self._kept

        def job(report: Report) -> View:
            view = upload.fitted(strength_db, quality_weight, self.steps, report)
            if view.downloads:
                kept[this[1]] = view
            return view

        self.start(job, lambda _work: self._fit is this)

    def _receive(self, name: str, offset_bytes: int, size_bytes: int, piece: bytes) -> None:
        """Files arrive in pieces, because Jupyter drops a message of over 10 MiB."""
        if offset_bytes == 0:
            self._received.clear()
        if size_bytes > LARGEST_MB * 10**6:
            self.notice = f"{name} is larger than {LARGEST_MB} MB. Shorten it, or use `vsmask fit`."
        elif offset_bytes != len(self._received):
            self.notice = f"A part of {name} was lost on the way. Choose it again."
        else:
            self._received += piece
            self.notice = f"Reading {name}…"
            if len(self._received) >= size_bytes:
                upload, self._received = Upload(name, bytes(self._received)), bytearray()
                self._consider(upload)
                self.in_background(lambda: self._examine(upload))

    def _examine(self, upload: Upload) -> None:
        """Only a file that can be fitted takes the place of the last one, with its fit."""
        try:
            upload.examine()
            refusal = ""
        except Exception as error:
            refusal = f"{upload.name} was not taken. {explained(error)}"
        with self._lock:
            if upload is self._candidate:
                self._candidate, self.notice = None, refusal
                if not refusal:
                    self._replace(upload)
                self.publish(with_view=not refusal)

    def _consider(self, upload: Upload | None) -> None:
        if self._candidate:
            self._candidate.forget()
        self._candidate = upload

    def _replace(self, upload: Upload | None) -> None:
        if self.upload:
            self.upload.forget()
        self.upload, self._kept, self.caption = upload, {}, ""
        self._fit = self.progress = self.view = None
