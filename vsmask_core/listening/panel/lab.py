"""What the panel offers, and the comparison behind each choice. It needs no widget."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from vsmask_core.cloners.base import Cloner
from vsmask_core.cloners.registry import load_cloner
from vsmask_core.errors import VSMaskError
from vsmask_core.listening.panel.fetching import SIZE_MB, Download, needs_download
from vsmask_core.listening.panel.prefitted import PrefittedVSMask
from vsmask_core.listening.panel.progress import Progress, Report, stage
from vsmask_core.method.settings import preset
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study.attacks.base import Attack
from vsmask_core.study.attacks.registry import ATTACKS
from vsmask_core.study.bench import RAW, Bench
from vsmask_core.study.corpus import Clip
from vsmask_core.study.defences import Defence, Noise, RandomFilter, VSMask
from vsmask_core.study.defences.vsmask import LIVE, PAPER
from vsmask_core.study.measures.quality import quality_scores
from vsmask_core.study.plugins import Plugins, made
from vsmask_core.training.check import JUDGE, leniency
from vsmask_core.training.fitting import SURROGATES

DEFAULT = preset("live")
#: By label. Not a slider: every value that one passes could start a fit.
STRENGTHS_DB = {f"{db:g} dB": db for db in sorted({2.0, 4.0, 6.0, 8.0, 12.0, 16.0, DEFAULT.strength_db})}
_encoder = cache(load_encoder)


class Choice(NamedTuple):
    """A menu's entries are held as their makers, so one that is redefined under its old name is new."""

    clip: Clip
    defence: Callable[..., Defence]
    #: The defence's arguments: its strength, and a quality weight if one was chosen.
    settings: tuple[float, ...]
    cloner: Callable[[], Cloner]
    attack: Callable[[], Attack]

    @property
    def shared_work(self) -> tuple[object, object]:
        """All that the defence's fit depends on, and all that the attacker's does."""
        fit = (self.clip.speaker, self.defence, self.settings)
        return fit, (fit, self.attack)


@dataclass(frozen=True)
class Comparison:
    #: By title, each (samples,) at 16 kHz.
    versions: dict[str, Tensor]
    #: The verifier's score of each version but the difference.
    scores: dict[str, float]
    threshold: float
    quality: dict[str, float]
    #: Reasons not to take the scores at face value.
    caveats: list[str]


def before_and_after(original: Tensor, protected: Tensor) -> dict[str, Tensor]:
    return {"Original": original, "Protected": protected, "Difference": protected - original}


def vsmask_defence(
    name: str, steps: int = 0, strength_db: float | None = None, quality_weight: float | None = None
) -> PrefittedVSMask:
    settings = preset(name, steps=steps or None, strength_db=strength_db, quality_weight=quality_weight)
    return PrefittedVSMask(settings, [_encoder(surrogate) for surrogate in SURROGATES])


class Lab:
    """Three menus on one bench. Add an entry to a menu to plug in a class of your own.

    `cloners` are named as for `load_cloner`. A model is loaded only when it is first chosen, and those that
    would have to be downloaded come last.
    """

    def __init__(
        self,
        bench: Bench,
        cloners: Iterable[str] = ("knn_frames",),
        fit_steps: int = 0,
        plugins: Plugins | None = None,
    ) -> None:
        self.bench = bench
        #: Each makes a defence from a strength, which is in dB unless `own_strengths` lists it.
        self.defences: dict[str, Callable[..., Defence]] = {
            LIVE: partial(vsmask_defence, "live", fit_steps),
            PAPER: partial(vsmask_defence, "paper", fit_steps),
            RandomFilter.name: RandomFilter,
            Noise.name: lambda strength_db: Noise(Noise().snr_db + DEFAULT.strength_db - strength_db),
        }
        #: A plugin's strengths by label, from weak to strong. Empty if it has none to set.
        self.own_strengths: dict[str, dict[str, float]] = {}
        self._specs: dict[Callable[[], Cloner], str] = {
            partial(load_cloner, spec): spec for spec in map(str.strip, cloners)
        }
        self.cloners: dict[str, Callable[[], Cloner]] = {
            self._specs[maker].partition("=")[0]: maker for maker in sorted(self._specs, key=self._downloads)
        }
        self.attacks = dict(ATTACKS)
        if plugins:
            self._plug_in(plugins)
        self._made = cache(lambda maker, *arguments: maker(*arguments))
        self._download: Download | None = None

    def _plug_in(self, plugins: Plugins) -> None:
        self.defences |= {name: partial(made, kind) for name, kind in plugins.defences.items()}
        self.cloners |= {name: partial(made, kind) for name, kind in plugins.cloners.items()}
        self.attacks |= {name: partial(made, kind) for name, kind in plugins.attacks.items()}
        for name, maker in plugins.defences.items():
            strengths = np.linspace(*maker.strength_range, 5).tolist() if maker.strength_range else []
            self.own_strengths[name] = {f"{strength:.3g}": strength for strength in strengths}

    def _downloads(self, cloner: Callable[[], Cloner]) -> bool:
        """Whether this entry of the menu has still to fetch its model."""
        return needs_download(self._specs.get(cloner, ""))

    def download_note(self) -> str:
        """Empty if every cloner's model is at hand."""
        missing = " or ".join(name for name, maker in self.cloners.items() if self._downloads(maker))
        return missing and f"Choosing {missing} downloads a model of {SIZE_MB} MB, once."

    def strengths(self, defence: str) -> tuple[dict[str, float], float | None]:
        """The strengths on offer by label, and the default among them."""
        if (own := self.own_strengths.get(defence)) is None:
            return STRENGTHS_DB, DEFAULT.strength_db
        return own, list(own.values())[len(own) // 2] if own else None

    def choose(
        self,
        clip: Clip | None = None,
        *,
        defence: str = "",
        strength_db: float | None = None,
        quality_weight: float | None = None,
        cloner: str = "",
        attack: str = "",
    ) -> Choice:
        """Menu entries by name. What is left out is the first of its menu, or the default setting."""
        defence = defence or next(iter(self.defences))
        if quality_weight is not None and defence not in (LIVE, PAPER):
            raise VSMaskError(f"{defence} has no quality weight. Leave it out.")
        strength = self.strengths(defence)[1] if strength_db is None else strength_db
        return Choice(
            clip or self.bench.clips[0],
            _entry(self.defences, defence),
            # 8 and 8.0 would be two fits in the study's cache.
            tuple(float(value) for value in (strength, quality_weight) if value is not None),
            _entry(self.cloners, cloner),
            _entry(self.attacks, attack),
        )

    def compare(self, choice: Choice, report: Report = lambda _progress: None) -> Comparison:
        bench, clip, (fit, attackers_fit) = self.bench, choice.clip, choice.shared_work
        # The cloner comes first: if it cannot be had, nobody should wait for a fit to learn that.
        if self._downloads(choice.cloner):
            if not (self._download and self._download.is_alive()):
                self._download = Download()
            self._download.follow(report)
        report(Progress("Loading the models", shared=fit))
        cloner, attack = self._made(choice.cloner), self._made(choice.attack)
        defence = self._made(choice.defence, *choice.settings)

        steps = defence.settings.steps if isinstance(defence, VSMask) else 0
        preparing = f"{'Fitting' if steps else 'Applying'} {defence.name} to {clip.speaker}"
        with stage(report, Progress(preparing, total=steps, shared=fit)):
            original, protected = clip.load(), bench.protected(clip, defence)
        versions = before_and_after(original, protected)
        cloning = "Cloning" if type(attack) is Attack else f"Running {attack.name} and cloning"
        for title, heard in (("original", RAW), ("protected", defence)):
            with stage(report, Progress(f"{cloning} the {title} speech", shared=attackers_fit)):
                versions[f"Clone of {title}"] = bench.clone(clip, cloner, heard, attack)

        report(Progress("Scoring"))
        scores = {
            title: bench.score(audio, clip.speaker)
            for title, audio in versions.items()
            if title != "Difference"
        }
        quality = quality_scores(original, protected)
        return Comparison(
            versions, scores, bench.calibration.threshold, quality, self._caveats(scores, defence)
        )

    def _caveats(self, scores: dict[str, float], defence: Defence) -> list[str]:
        threshold, verifier, caveats = self.bench.calibration.threshold, self.bench.verifier.name, []
        if scores["Clone of original"] <= threshold:
            caveats.append(
                "The clone of the original is rejected too, so this shows nothing about the defence."
            )
        elif verifier == JUDGE and defence.surrogates and scores["Clone of protected"] <= threshold:
            caveats += filter(None, [leniency(scores["Protected"])])
        if verifier in defence.surrogates:
            caveats.append("White-box: the verifier was in the defence's loss.")
        if isinstance(defence, VSMask) and defence.settings.steps < preset(defence.settings.preset).steps:
            caveats.append(
                f"This fit was cut to {defence.settings.steps} steps, and a full one protects better."
            )
        return caveats


def _entry[Maker](menu: dict[str, Maker], name: str) -> Maker:
    if name and name not in menu:
        raise VSMaskError(f"The lab has no {name!r} in that menu. Choose from {', '.join(menu)}.")
    return menu[name or next(iter(menu))]
