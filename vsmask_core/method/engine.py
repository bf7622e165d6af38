"""The one streaming engine. Training, files and live audio all run through `Engine.step`."""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import zip_longest

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.method.bands import BAND_COUNT
from vsmask_core.method.framing import Framing
from vsmask_core.method.hearing import Hearing
from vsmask_core.method.injector import Injector
from vsmask_core.method.kernels import elementwise
from vsmask_core.method.peaks import limit
from vsmask_core.method.pieces import joined, pieces
from vsmask_core.method.predictor import Memory
from vsmask_core.method.profile import Profile


@dataclass(frozen=True)
class State:
    """All that a stream carries from one chunk to the next."""

    tail: Tensor  # (batch, samples): the past of the current block, then as much of it as has arrived
    responses: Tensor  # (batch, 2, bins): the filters that the current block fades between
    peak: Tensor  # (batch, 1): the recent loudest log power
    memory: Memory | None
    block: int  # index of the current block
    reduction: float  # the limiter's attenuation
    random: np.random.Generator

    def detached(self) -> State:
        memory = self.memory and (self.memory[0].detach(), self.memory[1].detach())
        return replace(self, responses=self.responses.detach(), memory=memory)


@lru_cache(maxsize=8)
@torch.inference_mode(False)
def _stages(framing: Framing, device: torch.device) -> tuple[Hearing, Injector]:
    """Their tables take longer to make than a short file takes to protect."""
    return Hearing(framing, device), Injector(framing, device)


class Engine:
    """Hear, predict, bound, filter and limit, at the audio's own sample rate.

    A `frozen` engine is quicker, but is not for training: it does not follow later changes to the weights.
    """

    def __init__(self, profile: Profile, rate_hz: int, *, frozen: bool = False) -> None:
        self.profile, self.limits_db = profile, profile.limits_db
        self.header_blocks = profile.settings.header_blocks
        self.predict = profile.predictor.frozen() if frozen else profile.predictor
        self.framing, self.device = Framing.at(rate_hz), self.limits_db.device
        self.hearing, self.injector = _stages(self.framing, self.device)

    def _bounded_db(self, logits: Tensor, first_block: int, random: np.random.Generator) -> Tensor:
        if first_block < self.header_blocks:
            logits = self.profile.header(logits, first_block)
        # Channels share their noise, so that equal channels stay equal.
        noise = torch.from_numpy(random.standard_normal((logits.shape[1], BAND_COUNT), np.float32))
        jittered = logits.add(noise.to(self.device), alpha=self.profile.settings.jitter)
        return self.limits_db * elementwise("tanh", jittered)

    def _filtered(self, frames: Tensor, gains_db: Tensor, responses: Tensor) -> tuple[Tensor, Tensor]:
        """The frames' blocks as audio, and the two filters that the next block fades between."""
        block_samples, parts = self.framing.block_samples, []
        for piece, chosen_db in zip_longest(pieces(frames, block_samples), pieces(gains_db, block_samples)):
            if chosen_db is not None and chosen_db.shape[1]:
                responses = torch.cat([responses, self.injector.responses(chosen_db)], 1)
            parts.append(self.injector(piece, responses[:, : piece.shape[1] + 1]))
            responses = responses[:, -2:]
        return joined(parts), responses

    def _limited(self, audio: Tensor, reduction: float) -> tuple[Tensor, float]:
        parts = []
        for piece in pieces(audio, 1):
            limited, reduction = limit(piece, reduction, self.framing.rate_hz)
            parts.append(limited)
        return joined(parts), reduction

    def start(self, batch: int, seed: int | None = None) -> State:
        """The state before any audio. Without a seed, the gains' randomness comes from the system."""
        random = np.random.default_rng(seed)
        gains_db = self._bounded_db(torch.zeros(batch, 1, BAND_COUNT, device=self.device), 0, random)
        return State(
            tail=torch.zeros(batch, self.framing.past_samples, device=self.device),
            # The first block fades from its own filter, so that not even its first sample is raw.
            responses=self.injector.responses(gains_db).expand(-1, 2, -1),
            peak=torch.full((batch, 1), -torch.inf, dtype=torch.float64, device=self.device),
            memory=None,
            block=0,
            reduction=0.0,
            random=random,
        )

    def step(self, chunk: Tensor, state: State) -> tuple[Tensor, Tensor, State]:
        """Protect a chunk (batch, samples) of one sample or more.

        Returns as many samples as came in, the gains in dB that the chunk's finished blocks chose for their
        successors, (batch, blocks, bands), and the next state.
        """
        block_samples, past_samples = self.framing.block_samples, self.framing.past_samples
        audio = torch.cat([state.tail, chunk], 1)
        finished, remainder = divmod(audio.shape[1] - past_samples, block_samples)
        # An unfinished block is filtered at once: its filter is known, and the padding lies in the future.
        padded = F.pad(audio, (0, block_samples - remainder)) if remainder else audio
        frames = padded.unfold(1, self.framing.frame_samples, block_samples)

        peak, memory = state.peak, state.memory
        if finished:
            features, peak = self.hearing(frames[:, :finished] if remainder else frames, peak)
            predicted, memory = self.predict(features, memory)
            gains_db = self._bounded_db(predicted, state.block + 1, state.random)
        else:
            gains_db = chunk.new_zeros(len(chunk), 0, BAND_COUNT)

        filtered, responses = self._filtered(frames, gains_db, state.responses)
        sent = state.tail.shape[1] - past_samples
        if sent or remainder:
            filtered = filtered[:, sent : sent + chunk.shape[1]]
        output, reduction = self._limited(filtered, state.reduction)
        tail = audio[:, finished * block_samples :]
        after = State(tail, responses, peak, memory, state.block + finished, reduction, state.random)
        return output, gains_db, after
