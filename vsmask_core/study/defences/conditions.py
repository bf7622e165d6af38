"""A fitted profile in conditions that its fit did not meet: other levels, rates, rooms and lengths."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torchaudio.functional import resample

from vsmask_core.method.protector import Protector
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.study.air.rooms import reverberate
from vsmask_core.study.cache import digest
from vsmask_core.study.defences import Defence, Protection, Raw, VSMask


class Condition:
    """How the speech is recorded. This one is the corpus as it is."""

    name = "as_recorded"
    rate_hz = FIT_RATE_HZ

    def to_fit_on(self, recording: Tensor) -> Tensor:
        return recording

    def spoken(self, clip: Tensor) -> Tensor:
        """A 16 kHz clip, (samples,), as it reaches the protection at `rate_hz`."""
        return clip

    def lead_in(self, stream: Protector, recordings: Sequence[Tensor]) -> None:
        """Feed whatever precedes the clip."""


class Level(Condition):
    def __init__(self, rms_dbfs: float) -> None:
        self.name, self.rms_dbfs = f"at_{rms_dbfs:g}_dbfs", rms_dbfs

    def spoken(self, clip: Tensor) -> Tensor:
        # Peaks beyond full scale clip, as they would in a recorder.
        return (clip * 10 ** (self.rms_dbfs / 20) / clip.std()).clamp(-1, 1)


class AfterSilence(Condition):
    name = "after_a_silent_minute"

    def lead_in(self, stream: Protector, recordings: Sequence[Tensor]) -> None:
        stream.feed(np.zeros(60 * FIT_RATE_HZ, np.float32))


class AfterSpeech(Condition):
    def __init__(self, minutes: int) -> None:
        self.name, self.minutes = f"after_{minutes}_minutes", minutes

    def lead_in(self, stream: Protector, recordings: Sequence[Tensor]) -> None:
        minute = np.resize(torch.cat(list(recordings)).numpy(), 60 * FIT_RATE_HZ)
        for _ in range(self.minutes):
            stream.feed(minute)


class Rate(Condition):
    """Fitted at 16 kHz and used at another rate."""

    def __init__(self, rate_hz: int) -> None:
        self.name, self.rate_hz = f"used_at_{rate_hz / 1000:g}_khz", rate_hz

    def spoken(self, clip: Tensor) -> Tensor:
        return resample(clip, FIT_RATE_HZ, self.rate_hz, lowpass_filter_width=32)


class FittedAtRate(Condition):
    """Fitted on recordings that were made at a lower rate."""

    def __init__(self, rate_hz: int) -> None:
        self.name, self.recorded_hz = f"fitted_at_{rate_hz / 1000:g}_khz", rate_hz

    def to_fit_on(self, recording: Tensor) -> Tensor:
        convert = partial(resample, lowpass_filter_width=32)
        return convert(convert(recording, FIT_RATE_HZ, self.recorded_hz), self.recorded_hz, FIT_RATE_HZ)


class OtherRoom(Condition):
    """Spoken in one of `responses`, which the clip picks, so that raw and protected speech share it."""

    name = "in_another_room"

    def __init__(self, responses: Sequence[Tensor]) -> None:
        self.responses = responses

    def spoken(self, clip: Tensor) -> Tensor:
        heard = reverberate(clip, self.responses[int(digest(clip), 16) % len(self.responses)])
        return heard * clip.abs().max() / heard.abs().max()


class Under(Defence):
    """`defence` under a condition, or for None the raw speech under it.

    Only VSMask streams at any rate. Another defence gets each clip on its own, at 16 kHz.
    """

    def __init__(self, condition: Condition, defence: Defence | None) -> None:
        self.condition, self.defence = condition, defence
        inner = defence or Raw()
        self.name, self.label = inner.name, inner.label
        self.trained_on, self.surrogates = inner.trained_on, inner.surrogates
        self.suffixed(condition.name)

    def prepare(self, recordings: Sequence[Tensor], seed: int) -> Protection:
        defence, to_fit_on = self.defence or Raw(), [self.condition.to_fit_on(clip) for clip in recordings]
        if not isinstance(defence, VSMask):
            protection = defence.seeded(seed, partial(copy(defence).prepare, to_fit_on, seed))
            return lambda clip, seed: defence.run_protection(
                protection, self._protect(None, clip, seed), seed
            )
        profile = defence.fit(to_fit_on, seed)
        stream = Protector(profile, self.condition.rate_hz, seed=seed, allow_failed=True)
        self.condition.lead_in(stream, recordings)
        return partial(self._protect, stream)

    def _protect(self, stream: Protector | None, clip: Tensor, seed: int) -> Tensor:
        audio = self.condition.spoken(clip)
        if stream:
            # Every clip continues from the end of the lead-in, whichever clips came before it.
            branch = copy(stream)
            branch.state = replace(stream.state, random=np.random.default_rng(seed))
            audio = torch.from_numpy(branch.feed(audio.numpy()))
        return resample(audio, self.condition.rate_hz, FIT_RATE_HZ, lowpass_filter_width=32)
