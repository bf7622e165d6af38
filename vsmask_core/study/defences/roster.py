"""The defences under the names that the study's tables use, so that every notebook fits the same ones."""

from dataclasses import replace
from typing import Any

from vsmask_core.cloners.base import Cloner
from vsmask_core.errors import VSMaskError
from vsmask_core.method.settings import OPPOSITE, preset
from vsmask_core.speakers.base import SpeakerEncoder
from vsmask_core.study.defences import VSMask
from vsmask_core.study.defences.baselines import FittedGains
from vsmask_core.training.fitting import surrogates

#: We do not know the unit of the paper's ε, and each cloner has a mel of its own. So against a cloner the
#: preset gets the bound that cost the development speakers a little less than the paper's STOI of 0.84.
PAPER_STRENGTHS_DB = {"adain_vc": 14.0, "autovc": 11.0, "sv2tts": 6.5}


class Roster:
    """`fit_steps` shortens every fit, unless it is 0. `against` is the cloner to fit against."""

    def __init__(self, fit_steps: int = 0) -> None:
        self.steps = fit_steps or None
        self.surrogates = [*surrogates().values()]

    def _target(self, against: Cloner | None) -> tuple[list[SpeakerEncoder], str]:
        if against is None:
            return self.surrogates, "ensemble"
        if against.encoder is None:
            raise VSMaskError(
                f"{against.name} has no speaker encoder to fit against. Choose adain_vc, autovc or sv2tts."
            )
        return [against.encoder], against.name

    def vsmask(self, name: str, against: Cloner | None = None, suffix: str = "", **changes: Any) -> VSMask:
        """The preset `name`. Changed settings need a `suffix`."""
        encoders, trained_on = self._target(against)
        usual = {
            "steps": self.steps,
            "strength_db": PAPER_STRENGTHS_DB.get(trained_on) if name == "paper" else None,
        }
        return VSMask(preset(name, **usual | changes), encoders, suffix, trained_on)

    def opposite(self) -> VSMask:
        """`live` with a loss that drives the voice to its opposite: the defence that a refit should undo."""
        return self.vsmask("live", suffix="opposite", rounds=1, **OPPOSITE)

    def baseline(
        self,
        kind: type[FittedGains],
        against: Cloner | None,
        strength_db: float | None = None,
        suffix: str = "",
    ) -> FittedGains:
        """With the paper's loss against a cloner. Against the surrogates it has that of `opposite`."""
        start = preset("paper") if against else preset("live", **OPPOSITE)
        settings = replace(
            start, strength_db=strength_db or start.strength_db, steps=self.steps or kind.steps or start.steps
        )
        encoders, trained_on = self._target(against)
        return kind(settings, encoders, suffix, trained_on)
