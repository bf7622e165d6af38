"""What people call the defences, attacks and models that result rows hold under stored names."""

import re
from collections.abc import Callable
from functools import cache

import pandas as pd

from vsmask_core.cloners.registry import CLONERS
from vsmask_core.study.air.defences import RoomAlone
from vsmask_core.study.attacks.refitting import PooledRefit
from vsmask_core.study.attacks.registry import ATTACKS
from vsmask_core.study.attacks.trained import AdversarialTraining, Purifier, SharedFilter
from vsmask_core.study.defences import Noise, RandomFilter, Raw
from vsmask_core.study.defences.baselines import OfflinePgd, OnlinePgd, Periodic, StaticFilter
from vsmask_core.study.defences.vsmask import OPPOSITE_NAME, PRESET_NAMES
from vsmask_core.study.rivals import RIVALS, ShiftBack

_KINDS = (Raw, Noise, RandomFilter, StaticFilter, Periodic, OnlinePgd, OfflinePgd, SharedFilter, RoomAlone)
_METHODS = {kind.name: kind.label for kind in (*_KINDS, *RIVALS)} | dict(PRESET_NAMES.values())
_METHODS |= {OPPOSITE_NAME: "VSMask Live 0.1", "vsmask_air": "Predicted sound", "noise_air": "Played noise"}
_METHODS |= {"another speaker": "Another speaker"}
#: What may follow a method's name. A name with any other ending is somebody's own, and stays as it is.
_SUFFIXES = {
    r"_(-?[\d.]+)db": r", \1 dB",
    r"_quality_([\d.]+)": r", quality weight \1",
    r"_at_([\d.]+)": r", strength \1",
    r"_lambda_([\d.]+)": r", λ = \1",
    r"_(gap|from)_([\d.]+)s": r", \1 \2 s",
    r"_with_\w+": lambda match: f", with {model_words(match[0].removeprefix('_with_'))}",
    r"_(cleaner|short)": r", \1 fit",
    "_flat": ", flat bound",
    "_no_header": ", no header",
    "_paper_loss": ", the paper's loss",
    "_white_box": ", fitted on the verifier",
    "_like_live|_ensemble|": "",
    ", by .*": r"\g<0>",
}
_MODELS = CLONERS | {"campplus": "CAM++", "ecapa": "ECAPA", "ge2e": "GE2E", "demo_judge": "the demo judge"}
_MODELS |= {"ensemble": "the surrogates", "librispeech": "LibriSpeech", "vctk": "VCTK", "demo": "synthetic"}
_MODELS |= {"folder": "a folder's"}
WHITE_BOX = " (white-box)"


def _parts(method: str) -> tuple[str, str]:
    """The built-in method that `method` is a setting of, and that setting in words."""
    for base in sorted(filter(method.startswith, _METHODS), key=len, reverse=True):
        for pattern, words in _SUFFIXES.items():
            if match := re.fullmatch(pattern, method.removeprefix(base)):
                return base, match.expand(words) if isinstance(words, str) else words(match)  # type: ignore[operator]
    return method, ""


def family(method: str) -> str:
    return _parts(method.removesuffix(WHITE_BOX))[0]


def method_words(method: str) -> str:
    """Also for a trial's `condition`, which may be marked as white-box."""
    base, setting = _parts(method.removesuffix(WHITE_BOX))
    return _METHODS.get(base, base) + setting + WHITE_BOX * method.endswith(WHITE_BOX)


@cache
def _attacks() -> dict[str, str]:
    # Most classes state their label, which spares loading their weights.
    labels = {name: vars(make).get("label") or make().label for name, make in ATTACKS.items()}
    labels |= {kind.name: kind.label for kind in (PooledRefit, Purifier, ShiftBack)}
    return labels | {AdversarialTraining.name: "Fine-tuned encoder"}


def attack_words(attack: str) -> str:
    if match := re.fullmatch(r"best_of_(\d+)|first_([\d.]+)s", attack):
        return f"The best of {match[1]} clones" if match[1] else f"The first {match[2]} s"
    return _attacks().get(attack, attack)


def model_words(name: str) -> str:
    """For a cloner, a speaker encoder or a corpus."""
    return _MODELS.get(name, name)


def recording_words(name: str) -> str:
    return name.replace("_", " ").capitalize().replace("dbfs", "dBFS").replace("khz", "kHz")


_COLUMNS: dict[str, Callable[[str], str]] = {
    **dict.fromkeys(("condition", "method", "less"), method_words),
    **dict.fromkeys(("cloner", "verifier", "encoder", "trained_on"), model_words),
    "attack": attack_words,
    "recording": recording_words,
}


def in_words(table: pd.DataFrame) -> pd.DataFrame:
    """A table for people to read."""
    worded = {name: table[name].map(_COLUMNS[name], na_action="ignore") for name in table if name in _COLUMNS}
    return table.assign(**worded).rename(columns={"trained_on": "fitted on", "less": "compared with"})
