"""The panel: its controls, and what each of them sets off."""

from collections.abc import Callable

from ipywidgets import Box, Button, Dropdown, IntProgress, Tab, VBox

from vsmask_core.app.fit import MIN_RECORDED_S
from vsmask_core.listening.panel.lab import DEFAULT_STRENGTH_DB, REMEMBERED_CHOICES, Choice, Lab
from vsmask_core.listening.panel.own_voice import LONGEST_S, fit_own_voice
from vsmask_core.listening.panel.player import Player
from vsmask_core.listening.panel.recorder import LARGEST_MB, Recorder
from vsmask_core.listening.panel.view import View, comparison_view
from vsmask_core.method.settings import preset
from vsmask_core.study.corpus import Clip

STRENGTHS_DB = sorted({2.0, 4.0, 6.0, 8.0, 12.0, DEFAULT_STRENGTH_DB})
WRAPPING = {"flex_flow": "row wrap", "align_items": "center", "max_width": "920px"}
INVITATION = View(
    "Upload or record your own voice.",
    [
        f"The fit needs {MIN_RECORDED_S} s of speech, and a minute protects better. "
        f"The limits are {LARGEST_MB} MB and {LONGEST_S // 60} minutes.",
        "The audio goes to the computer that runs this notebook, and is not kept there.",
    ],
)


def _strength_menu() -> Dropdown:
    # Not a slider: every value that one passes could start a fit.
    options = {f"{strength_db:g} dB": strength_db for strength_db in STRENGTHS_DB}
    return Dropdown(description="Strength", options=options, value=DEFAULT_STRENGTH_DB)


class CompareTab(VBox):
    """Starts no work until a browser shows it, so it costs nothing under Papermill."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.speaker = Dropdown(description="Speaker", options=lab.bench.speakers)
        self.clip = Dropdown(description="Clip", options=list(self._clips()))
        self.defence = Dropdown(description="Defence", options=list(lab.defences))
        self.strength = _strength_menu()
        self.cloner = Dropdown(description="Cloner", options=list(lab.cloners))
        self.attack = Dropdown(description="Attack", options=list(lab.attacks))
        self.player = Player(self.refresh)
        self._views: dict[Choice, View] = {}

        menus = [self.clip, self.defence, self.strength, self.cloner, self.attack]
        for menu in menus:
            menu.observe(lambda _: self.refresh(), "value")
        self.speaker.observe(lambda _: self._list_clips(), "value")
        super().__init__([Box([self.speaker, *menus], layout=WRAPPING), self.player])

    def _clips(self) -> dict[str, Clip]:
        return {clip.id: clip for clip in self.lab.bench.clips if clip.speaker == self.speaker.value}

    def _list_clips(self) -> None:
        self.clip.options = list(self._clips())
        self.clip.index = 0

    def refresh(self) -> None:
        # While the clips are being listed, that menu has no value or the last speaker's.
        if not (clip := self._clips().get(self.clip.value)):
            return
        choice = self.lab.choose(
            clip,
            defence=self.defence.value,
            strength_db=self.strength.value,
            cloner=self.cloner.value,
            attack=self.attack.value,
        )
        if view := self._views.get(choice):
            self.player.show(view)
        else:
            meanwhile = "Working… VSMask has to fit each new speaker or strength first."
            self.player.show_when_done(lambda _: self._draw(choice), meanwhile)

    def _draw(self, choice: Choice) -> View:
        if choice not in self._views:
            if len(self._views) >= REMEMBERED_CHOICES:
                del self._views[next(iter(self._views))]
            self._views[choice] = comparison_view(self.lab.compare(choice), self.lab.bench.verifier.name)
        return self._views[choice]


class OwnVoiceTab(VBox):
    def __init__(self, lab: Lab, fit_steps: int) -> None:
        self.lab, self.steps = lab, preset("live", steps=fit_steps or None).steps
        self.player = Player(self.forget)
        self.recorder = Recorder(self._take, lambda reason: self.forget(View(reason)))
        self.strength = _strength_menu()
        self.fit_button = Button(description="Fit", button_style="primary", disabled=True)
        self.forget_button = Button(description="Stop and forget")
        self.progress = IntProgress(description="Progress", max=self.steps)
        self._file: tuple[str, bytes] | None = None

        self.fit_button.on_click(lambda _: self._fit())
        self.forget_button.on_click(lambda _: self.recorder.discard())
        self.forget_button.on_click(lambda _: self.forget())
        controls = Box([self.fit_button, self.forget_button, self.strength, self.progress], layout=WRAPPING)
        super().__init__([self.recorder, controls, self.player])

    def forget(self, view: View = INVITATION) -> None:
        """Drop the recording and its profile, and stop a fit that is running."""
        self.player.show(view)
        self._file, self.fit_button.disabled, self.progress.value = None, True, 0

    def _take(self, name: str, content: bytes) -> None:
        self.forget(View(f"Received {name}. Choose a strength and press Fit."))
        self._file, self.fit_button.disabled = (name, content), False

    def _fit(self) -> None:
        if self._file is None:
            return
        (name, content), strength_db = self._file, self.strength.value

        def job(stop_if_stale: Callable[[], None]) -> View:
            def on_step() -> None:
                stop_if_stale()
                self.progress.value += 1

            self.progress.value = 0
            with self.lab.lock:
                return fit_own_voice(name, content, strength_db, self.steps, on_step)

        self.player.show_when_done(job, f"Fitting {name} at {strength_db:g} dB…")


class Panel(Tab):
    """The lab's menus as they are now. The user's own voice gets `own_fit_steps`, or else the preset's."""

    def __init__(self, lab: Lab, own_fit_steps: int = 0) -> None:
        self.compare, self.own_voice = CompareTab(lab), OwnVoiceTab(lab, own_fit_steps)
        super().__init__([self.compare, self.own_voice], titles=["Compare", "Your voice"])

    def __repr__(self) -> str:
        """What a page without widgets shows."""
        return "The listening panel. It needs a running kernel: `make lab` starts one."
