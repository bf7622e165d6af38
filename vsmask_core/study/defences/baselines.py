"""Baselines that fit a table of gains, where VSMask fits a predictor. They share its filter and loss."""

from collections.abc import Sequence
from functools import cached_property, partial

import torch
from torch import Tensor

from vsmask_core.method.bands import BAND_COUNT, band_limits_db
from vsmask_core.method.settings import BLOCK_S, FIT_RATE_HZ, PRESETS, Settings
from vsmask_core.seeding import generator
from vsmask_core.speakers.base import SpeakerEncoder
from vsmask_core.study.cache import fingerprint, remembered
from vsmask_core.study.defences.base import Fitted, Protection
from vsmask_core.study.defences.filtering import BLOCK_SAMPLES, equalised
from vsmask_core.training.decoys import decoy_voices
from vsmask_core.training.descent import descend
from vsmask_core.training.fitting import CROP_S, draw_streams, join_speech
from vsmask_core.training.loss import TRAINING_RMS, Loss, decoy_objectives

#: t + Δt, the length of the paper's header, which its periodical perturbation repeats.
PERIOD_BLOCKS = PRESETS["paper"].header_blocks
PERIOD_S = round(PERIOD_BLOCKS * BLOCK_S, 2)
#: A step's size, as a share of the bound. Chosen on the development speakers.
STRIDE = 0.05


class Descent:
    """Projected gradient descent on tables of gains, for the speaker of `recordings`."""

    def __init__(
        self, recordings: Sequence[Tensor], encoders: Sequence[SpeakerEncoder], settings: Settings
    ) -> None:
        self.speech, self.encoders, self.settings = join_speech(recordings), encoders, settings
        self.print = fingerprint(*encoders, code=__name__)

    @cached_property
    def loss(self) -> Loss:
        objectives = decoy_objectives(self.encoders, self.speech, decoy_voices(), self.settings)
        return Loss(objectives, self.settings, self.speech.device)

    def gains_db(self, clip: Tensor | None, table_blocks: int, seed: int) -> Tensor:
        """Gains (table blocks, bands) that repeat over one `clip`, or for None over any of the speech."""
        inputs = self.speech, self.settings, decoy_voices(), clip, table_blocks, seed
        return remembered("gains", self.print, inputs, partial(self._descend, clip, table_blocks, seed))

    def _descend(self, clip: Tensor | None, table_blocks: int, seed: int) -> Tensor:
        settings, random = self.settings, generator(seed)
        limits_db = band_limits_db(settings.strength_db, settings.band_weights)
        shares = (0.1 * torch.randn(table_blocks, BAND_COUNT, generator=random)).requires_grad_()

        def loss_at(step: int) -> Tensor:
            if clip is None:
                raw = draw_streams(self.speech, round(CROP_S * FIT_RATE_HZ), random)
            else:
                raw = TRAINING_RMS * clip[None] / (clip.std() + 1e-9)
            return self.loss(raw, equalised(raw, limits_db * shares), random)

        optimiser = torch.optim.Adam([shares], STRIDE, betas=(0.9, 0.99))
        for _ in descend(optimiser, loss_at, settings.steps, max_norm=None):
            shares.data.clamp_(-1, 1)
        return limits_db * shares.detach()


class FittedGains(Fitted):
    #: None for as many as the preset that it is compared with.
    steps: int | None = None


class Periodic(FittedGains):
    """One pattern for each speaker, repeated whatever is being said."""

    name, label = "periodic", "Periodic pattern"
    period_blocks = PERIOD_BLOCKS

    def prepare(self, recordings: Sequence[Tensor], seed: int) -> Protection:
        gains_db = Descent(recordings, self.encoders, self.settings).gains_db(None, self.period_blocks, seed)
        return lambda clip, _: equalised(clip[None], gains_db)[0]


class StaticFilter(Periodic):
    """One fixed equaliser for each speaker."""

    name, label = "static_filter", "Fixed equaliser"
    period_blocks = 1


class OfflinePgd(FittedGains):
    """Fitted to each whole clip after it was spoken, so it cannot run live."""

    name, label, steps = "offline_pgd", "Offline PGD", 100

    def prepare(self, recordings: Sequence[Tensor], seed: int) -> Protection:
        descent = Descent(recordings, self.encoders, self.settings)
        return lambda clip, seed: equalised(clip[None], self.clip_gains_db(descent, clip, seed))[0]

    def clip_gains_db(self, descent: Descent, clip: Tensor, seed: int) -> Tensor:
        """Gains (blocks, bands) for the whole of `clip`, (samples,)."""
        return descent.gains_db(clip, 1 + len(clip) // BLOCK_SAMPLES, seed)


class OnlinePgd(OfflinePgd):
    """Fitted to the last 1.65 s, and applied to the next.

    It is favoured twice: its steps take no time, and it starts on the end of the speaker's earlier speech.
    """

    name, label = "online_pgd", "Online PGD"

    def clip_gains_db(self, descent: Descent, clip: Tensor, seed: int) -> Tensor:
        period_samples = PERIOD_BLOCKS * BLOCK_SAMPLES
        past = torch.cat([descent.speech[-period_samples:], clip]).unfold(0, period_samples, period_samples)
        return torch.cat([descent.gains_db(piece, PERIOD_BLOCKS, seed) for piece in past])
