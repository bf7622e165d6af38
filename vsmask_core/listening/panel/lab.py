"""What the panel offers, and the comparison behind each choice. It needs no widget."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from threading import Lock
from typing import NamedTuple, TypeVar

from torch import Tensor

from vsmask_core.app.fit import SURROGATES
from vsmask_core.cloners.base import Cloner
from vsmask_core.cloners.registry import load_cloner
from vsmask_core.errors import VSMaskError
from vsmask_core.method.settings import preset
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study.attacks.base import Attack
from vsmask_core.study.attacks.registry import ATTACKS
from vsmask_core.study.bench import RAW, Bench
from vsmask_core.study.corpus import Clip
from vsmask_core.study.defences import Defence, Noise, RandomFilter, VSMask
from vsmask_core.study.measures.quality import quality_scores
from vsmask_core.training.check import JUDGE, leniency

DEFAULT_STRENGTH_DB = preset("live").strength_db
REMEMBERED_CHOICES = 100
Maker = TypeVar("Maker")


class Choice(NamedTuple):
    """A menu's entries are held as their makers, so one that is redefined under its old name is new."""

    clip: Clip
    defence: Callable[[float], Defence]
    strength_db: float
    cloner: Callable[[], Cloner]
    attack: Callable[[], Attack]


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


class Lab:
    """Three menus on one bench. Add an entry to a menu to plug in a class of your own.

    `cloners` are named as for `load_cloner`. A model is loaded only when it is first chosen.
    """

    def __init__(self, bench: Bench, cloners: Iterable[str] = ("knn_frames",), fit_steps: int = 0) -> None:
        self.bench = bench
        encoder = cache(load_encoder)

        def vsmask(name: str, strength_db: float) -> Defence:
            settings = preset(name, steps=fit_steps or None, strength_db=strength_db)
            return VSMask(settings, [encoder(surrogate) for surrogate in SURROGATES])

        #: Each makes a defence from a strength in dB.
        self.defences: dict[str, Callable[[float], Defence]] = {
            "vsmask_live": partial(vsmask, "live"),
            "vsmask": partial(vsmask, "paper"),
            "random_filter": RandomFilter,
            "noise": lambda strength_db: Noise(Noise().snr_db + DEFAULT_STRENGTH_DB - strength_db),
        }
        self.cloners: dict[str, Callable[[], Cloner]] = {
            spec.strip().partition("=")[0]: partial(load_cloner, spec) for spec in cloners
        }
        self.attacks = dict(ATTACKS)
        #: Fits and clones seed torch's one generator, so two at once would not be repeatable.
        self.lock = Lock()
        self._made = cache(lambda maker, *arguments: maker(*arguments))
        self._remembered = lru_cache(REMEMBERED_CHOICES)(self._compare)

    def choose(
        self,
        clip: Clip | None = None,
        *,
        defence: str = "",
        strength_db: float = DEFAULT_STRENGTH_DB,
        cloner: str = "",
        attack: str = "",
    ) -> Choice:
        """Menu entries by name. What is left out is the first of its menu."""
        return Choice(
            clip or self.bench.clips[0],
            _entry(self.defences, defence),
            # 8 and 8.0 would be two fits in the study's cache.
            float(strength_db),
            _entry(self.cloners, cloner),
            _entry(self.attacks, attack),
        )

    def compare(self, choice: Choice) -> Comparison:
        with self.lock:
            return self._remembered(choice)

    def _compare(self, choice: Choice) -> Comparison:
        bench, clip = self.bench, choice.clip
        # The cloner comes first: if it cannot be had, nobody should wait for a fit to learn that.
        cloner, attack = self._made(choice.cloner), self._made(choice.attack)
        defence = self._made(choice.defence, choice.strength_db)
        original, protected = clip.load(), bench.protected(clip, defence)
        versions = before_and_after(original, protected) | {
            "Clone of original": bench.clone(clip, cloner, RAW, attack),
            "Clone of protected": bench.clone(clip, cloner, defence, attack),
        }
        scores = {
            title: bench.score(audio, clip.speaker)
            for title, audio in versions.items()
            if title != "Difference"
        }
        threshold, caveats = bench.calibration.threshold, []
        if scores["Clone of original"] <= threshold:
            caveats.append(
                "The clone of the original is rejected too, so this shows nothing about the defence."
            )
        elif (
            bench.verifier.name == JUDGE and defence.surrogates and scores["Clone of protected"] <= threshold
        ):
            caveats += filter(None, [leniency(scores["Protected"])])
        if bench.verifier.name in defence.surrogates:
            caveats.append("White-box: the verifier was in the defence's loss.")
        return Comparison(versions, scores, threshold, quality_scores(original, protected), caveats)


def _entry(menu: dict[str, Maker], name: str) -> Maker:
    if name and name not in menu:
        raise VSMaskError(f"The lab has no {name!r} in that menu. Choose from {', '.join(menu)}.")
    return menu[name or next(iter(menu))]
