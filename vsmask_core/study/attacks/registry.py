"""Attacks by name."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from vsmask_core.errors import VSMaskError
from vsmask_core.study.attacks.base import Attack
from vsmask_core.study.attacks.codecs import Codec, Podcast
from vsmask_core.study.attacks.denoiser import Denoiser
from vsmask_core.study.attacks.equaliser import Reequaliser
from vsmask_core.study.attacks.gathering import MixedClean, PooledMinute
from vsmask_core.study.attacks.inversion import Inversion
from vsmask_core.study.attacks.pretrained import PretrainedPurifier
from vsmask_core.study.attacks.refitting import Refit
from vsmask_core.study.attacks.waveguard import DownUp, Lpc, MelInversion, Quantisation
from vsmask_core.training.refit import SHORT_REFIT

_TRANSFORMS: dict[str, Callable[[], Attack]] = {
    "denoiser": Denoiser,
    "down_up_24k": partial(DownUp, 24_000),
    "down_up_8k": partial(DownUp, 8_000),
    "quantise_4bit": Quantisation,
    "mel_128": MelInversion,
    "lpc_10": Lpc,
    "mp3": partial(Codec, "mp3", 32_000),
    "opus": partial(Codec, "opus", 16_000),
    "podcast": Podcast,
}
#: The denoiser, WaveGuard's transforms and the codecs.
TRANSFORMS = tuple(_TRANSFORMS)
#: The setting that did best on the development speakers. `data_scripts.choose_attacks` compares them.
best_refit = partial(Refit, [replace(SHORT_REFIT, strength_db=25.0)])
#: The attacks that need no training against the defence that they meet. Those that do are in `trained.py`.
ATTACKS: dict[str, Callable[[], Attack]] = {
    "none": Attack,
    **_TRANSFORMS,
    "reequalise": partial(Reequaliser, smoothing_s=0, pauses=False),  # the best on the development speakers
    "refit": best_refit,
    "purifier_pretrained": PretrainedPurifier,
    "pooled_minute": PooledMinute,
    "mixed_clean": MixedClean,
    "inversion": partial(Inversion, seed_known=False),
    "inversion_with_seed": partial(Inversion, seed_known=True),
}
#: Those that rest on knowing the method.
INFORMED = ("reequalise", "refit", "purifier_pretrained")


def load_attack(name: str) -> Attack:
    if name not in ATTACKS:
        raise VSMaskError(f"There is no attack {name!r}. Choose from {', '.join(ATTACKS)}.")
    return ATTACKS[name]()
