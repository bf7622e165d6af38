"""From recordings to a checked profile in one call. This is where the method meets the speaker encoders."""

import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from vsmask_core.app.strangers import voiceprint
from vsmask_core.errors import VSMaskError
from vsmask_core.media.audio import find_audio
from vsmask_core.media.sampling import read_spread
from vsmask_core.method import settings as presets
from vsmask_core.method.profile import Profile
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.training.check import JUDGE, fit_checked
from vsmask_core.training.fitting import SURROGATES, join_speech, require_speech

MIN_RECORDED_S = 18


def fit(
    audio: str | Path | Iterable[str | Path],
    *,
    preset: str | None = None,
    against: str | Iterable[str] | None = None,
    seed: int | None = None,
    progress: bool = True,
    on_step: Callable[[float], None] | None = None,
    **changes: Any,
) -> Profile:
    """Fit one speaker's protection from audio files or folders.

    `against` adds encoders to the shipped surrogates, and `changes` are fields of `Settings`, such as
    `strength_db`. `on_step` is given each step's loss. The outcome of the closing check is in
    `record["verdict"]`; all but a pass also warns.
    """
    settings = presets.preset(preset or "live", **changes)
    if seed is not None and not 0 <= seed < 2**63:
        raise VSMaskError(f"The seed is {seed}. Give a whole number from 0 to {2**63 - 1}.")
    paths = find_audio(Path(path) for path in ([audio] if isinstance(audio, str | Path) else audio))
    speech = join_speech(read_spread(paths))
    require_speech(speech, MIN_RECORDED_S)
    added = [against] if isinstance(against, str) else against or []
    encoders = {encoder.name: encoder for encoder in map(load_encoder, (*SURROGATES, *added))}
    if JUDGE in encoders:
        raise VSMaskError(f"{JUDGE} checks the profile, so it cannot be in the loss. Choose another encoder.")

    profile = fit_checked(speech, encoders, settings, seed=seed, progress=progress, on_step=on_step)
    profile.record["voiceprint"] = voiceprint(speech)
    if (verdict := profile.record["verdict"])["outcome"] != "protected":
        warnings.warn(verdict["summary"], stacklevel=2)
    return profile
