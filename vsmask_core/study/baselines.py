"""Baselines that fit a table of gains, where VSMask fits a predictor. They share its filter and loss."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from torch import Tensor

from vsmask_core.bands import BAND_COUNT, band_limits_db
from vsmask_core.decoys import decoy_voices
from vsmask_core.fitting import CROP_S, draw_streams, join_speech, rate_schedule
from vsmask_core.loss import TRAINING_RMS, Loss
from vsmask_core.settings import FIT_RATE_HZ, Settings, blocks
from vsmask_core.speakers.base import SpeakerEncoder
from vsmask_core.study.cache import code_digest, digest, fingerprint, remembered
from vsmask_core.study.defences import BLOCK_SAMPLES, Defence, Protection, equalised, suffixed

#: t + Δt, the length of the paper's header, which its periodical perturbation repeats.
PERIOD_S = 1.65


def descend(
    loss: Loss, draw: Callable[[], Tensor], settings: Settings, table_blocks: int, steps: int, stride: float
) -> Iterator[tuple[float, Tensor]]:
    """Projected gradient descent on gains (table blocks, bands), which repeat over each `draw()`.

    Yields each step's loss, and the gains in dB after it. `stride` is a step's size, as a share of the bound.
    """
    limits_db = band_limits_db(settings.strength_db, settings.band_weights)
    shares = (0.1 * torch.randn(table_blocks, BAND_COUNT)).requires_grad_()
    optimiser = torch.optim.Adam([shares], betas=(0.9, 0.99))
    for step in range(steps):
        raw = draw()
        value = loss(raw, equalised(raw, limits_db * shares))
        optimiser.zero_grad()
        value.backward()
        optimiser.param_groups[0]["lr"] = stride * rate_schedule(step, steps)
        optimiser.step()
        shares.data.clamp_(-1, 1)
        yield value.item(), limits_db * shares.detach()


class FittedGains(Defence):
    """`settings` gives the bounds, the loss and the number of steps."""

    #: Chosen on the development speakers.
    stride, steps = 0.05, 100

    def __init__(
        self,
        settings: Settings,
        encoders: Sequence[SpeakerEncoder],
        trained_on: str = "ensemble",
        suffix: str = "",
    ) -> None:
        self.settings, self.encoders, self.trained_on = settings, encoders, trained_on
        self.name = suffixed(type(self).name, suffix)
        self.surrogates = tuple(encoder.name for encoder in encoders)

    def loss(self, speech: Tensor) -> Loss:
        return Loss(self.encoders, speech, decoy_voices(), self.settings)

    def gains_db(
        self, speech: Tensor, clip: Tensor | None, table_blocks: int, seed: int
    ) -> tuple[Tensor, list[float]]:
        """The table fitted on one `clip`, or without one on all of the speaker's `speech`; and the losses."""

        def draw() -> Tensor:
            if clip is None:
                return draw_streams(speech, round(CROP_S * FIT_RATE_HZ))
            return TRAINING_RMS * clip[None] / (clip.std() + 1e-9)

        def fit() -> tuple[Tensor, list[float]]:
            with torch.random.fork_rng([]):
                torch.manual_seed(seed)
                steps = descend(
                    self.loss(speech), draw, self.settings, table_blocks, self.settings.steps, self.stride
                )
                losses = []
                for value, gains_db in steps:  # noqa: B007
                    losses.append(value)
            return gains_db, losses

        prints = [fingerprint(encoder) for encoder in self.encoders]
        model_print = None if None in prints else digest(code_digest(__name__), prints)
        inputs = (speech, clip, table_blocks, self.settings, self.stride, decoy_voices(), seed)
        return remembered("gains", model_print, inputs, fit)


class Periodic(FittedGains):
    """One pattern for each speaker, repeated whatever is being said."""

    name = "periodic"
    period_blocks = blocks(PERIOD_S)

    def prepare(self, recordings: Sequence[Tensor], seed: int) -> Protection:
        gains_db, _ = self.gains_db(join_speech(recordings), None, self.period_blocks, seed)
        return lambda clip, _: equalised(clip[None], gains_db)[0]


class StaticFilter(Periodic):
    """One fixed equaliser for each speaker."""

    name = "static_filter"
    period_blocks = 1


class OfflinePgd(FittedGains):
    """Fitted to each whole clip after it was spoken, so it cannot run live."""

    name = "offline_pgd"

    def prepare(self, recordings: Sequence[Tensor], seed: int) -> Protection:
        return partial(self._protect, join_speech(recordings))

    def _protect(self, speech: Tensor, clip: Tensor, seed: int) -> Tensor:
        return equalised(clip[None], self.clip_gains_db(speech, clip, seed))[0]

    def clip_gains_db(self, speech: Tensor, clip: Tensor, seed: int) -> Tensor:
        """Gains (blocks, bands) for the whole of `clip`, (samples,), by a speaker who also said `speech`."""
        return self.gains_db(speech, clip, 1 + len(clip) // BLOCK_SAMPLES, seed)[0]


class OnlinePgd(OfflinePgd):
    """Fitted to the last 1.65 s, and applied to the next.

    It is favoured twice: its steps take no time, and it starts on the end of the speaker's earlier speech.
    """

    name = "online_pgd"

    def clip_gains_db(self, speech: Tensor, clip: Tensor, seed: int) -> Tensor:
        period_samples = blocks(PERIOD_S) * BLOCK_SAMPLES
        past = torch.cat([speech[-period_samples:], clip]).unfold(0, period_samples, period_samples)
        return torch.cat([self.gains_db(speech, piece, blocks(PERIOD_S), seed)[0] for piece in past])
