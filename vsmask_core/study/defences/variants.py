"""VSMask with a change that is more than a setting."""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from vsmask_core.method.profile import Profile
from vsmask_core.method.settings import FIT_RATE_HZ, Settings
from vsmask_core.speakers.base import SpeakerEncoder
from vsmask_core.study.defences import VSMask
from vsmask_core.training.fitting import join_speech


class WithoutHeader(VSMask):
    """The same fit with its header emptied: until the first prediction, only the jitter is left."""

    def fit(self, recordings: Sequence[Tensor], seed: int) -> Profile:
        profile = super().fit(recordings, seed)
        profile.header.logits.data.zero_()
        return profile


class FromLessSpeech(VSMask):
    """Fitted on the first `speech_s` of the speaker's recordings."""

    def __init__(self, settings: Settings, encoders: Sequence[SpeakerEncoder], speech_s: float) -> None:
        # A check would hold some of that speech out.
        super().__init__(replace(settings, rounds=1), encoders, suffix=f"from_{speech_s:g}s")
        self.speech_s = speech_s

    def fit(self, recordings: Sequence[Tensor], seed: int) -> Profile:
        return super().fit([join_speech(recordings)[: round(self.speech_s * FIT_RATE_HZ)]], seed)
