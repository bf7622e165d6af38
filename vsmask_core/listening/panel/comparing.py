"""The Compare tab: its menus, and the comparison that each choice sets off."""

from collections.abc import Iterable
from typing import Any

from vsmask_core.listening.panel.lab import Choice, Lab
from vsmask_core.listening.panel.progress import Progress, Report
from vsmask_core.listening.panel.tab import QUALITY_WEIGHTS, Menu, Tab
from vsmask_core.listening.panel.view import View, comparison_view
from vsmask_core.study.attacks.registry import TRANSFORMS
from vsmask_core.study.defences.vsmask import LIVE

REMEMBERED_CHOICES = 100
#: What each attacker holds.
HOLDINGS = {
    "none": "the protected clip, and clones it as it is",
    **dict.fromkeys(TRANSFORMS, "the protected clip, and an everyday audio tool to treat it with"),
    "reequalise": "the protected clip, and other people's speech to match its spectrum to",
    "pooled_minute": "a minute of the speaker's protected speech",
    "mixed_clean": "the protected clip, and a few seconds that were never protected",
    "inversion": "the protected clip and the speaker's stolen profile",
    "inversion_with_seed": "the protected clip, the speaker's stolen profile, and this clip's secret seed",
    "refit": "a minute of protected speech, and VSMask itself to fit to it. None of that is secret",
    "purifier_pretrained": "the protected clip, and a network that learnt to undo other people's profiles",
}


def _named(names: Iterable[str]) -> dict[str, str]:
    return {name: name for name in names}


class CompareTab(Tab):
    """Starts no work until a browser shows it, so it costs nothing under Papermill."""

    def __init__(self, lab: Lab) -> None:
        super().__init__()
        self.lab = lab
        self.choice: Choice | None = None
        self._views: dict[Choice, View] = {}

    def menus(self) -> dict[str, Menu]:
        lab = self.lab
        speaker, defence = (
            self.menu("Speaker", _named(lab.bench.speakers)),
            self.menu("Defence", _named(lab.defences)),
        )
        clips = {clip.id: clip for clip in lab.bench.clips if clip.speaker == speaker.value}
        menus = {"Speaker": speaker, "Clip": self.menu("Clip", clips), "Defence": defence}
        strengths, default = lab.strengths(defence.value)
        if strengths:
            menus["Strength"] = self.menu("Strength", strengths, default)
        if defence.value == LIVE:
            menus["Quality"] = self.menu("Quality", QUALITY_WEIGHTS)
        return menus | {
            "Cloner": self.menu("Cloner", _named(lab.cloners)),
            "Attack": self.menu("Attack", _named(lab.attacks)),
        }

    def state(self) -> dict[str, Any]:
        holding = HOLDINGS.get(self.menus()["Attack"].value, "whatever your own attack takes")
        return {"notes": [f"This attacker holds {holding}.", self.lab.download_note()]}

    def act(self, message: dict[str, Any], buffers: list[memoryview]) -> None:
        values = {name: menu.value for name, menu in self.menus().items()}
        choice = self.lab.choose(
            values["Clip"],
            defence=values["Defence"],
            strength_db=values.get("Strength"),
            quality_weight=values.get("Quality"),
            cloner=values["Cloner"],
            attack=values["Attack"],
        )
        if choice == self.choice:
            return
        self.choice = choice
        if view := self._views.get(choice):
            self.view, self.caption, self.progress = view, self.described(), None
        else:
            self.start(lambda report: self._draw(choice, report), lambda work: self._wants(choice, work))

    def stop(self) -> None:
        with self._lock:
            self.choice = None

    def _wants(self, choice: Choice, work: object) -> bool:
        if self.choice is None or choice == self.choice:
            return choice == self.choice
        return self.choice not in self._views and work in self.choice.shared_work

    def _draw(self, choice: Choice, report: Report) -> View:
        if choice not in self._views:
            comparison = self.lab.compare(choice, report)
            report(Progress("Drawing"))
            if len(self._views) >= REMEMBERED_CHOICES:
                del self._views[next(iter(self._views))]
            self._views[choice] = comparison_view(comparison, self.lab.bench.verifier.name)
        return self._views[choice]
