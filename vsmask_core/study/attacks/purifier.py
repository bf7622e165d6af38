"""A network that guesses a defence's gains from the protected speech alone, and its training.

It imports nothing of the bench, so that only a change here makes the cached weights stale.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vsmask_core.compute import mixed_precision
from vsmask_core.method.bands import BAND_COUNT, band_shapes
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.seeding import initialised
from vsmask_core.speakers.compact import CompactEncoder
from vsmask_core.training.descent import descend

FFT_SAMPLES, WINDOW_SAMPLES, HOP_SAMPLES = 512, 400, 160
SHAPES = band_shapes(torch.fft.rfftfreq(FFT_SAMPLES, 1 / FIT_RATE_HZ)).float()
FLOOR_DB, UNIT_DB = -70.0, 6.0
CHANNELS, LOCAL_CHANNELS = 192, 8
PERIOD_RANGE_FRAMES = (50, 250)
BATCH, CROP_FRAMES, LEARNING_RATE = 4, 512, 3e-3
TRANSPLANTED_SHARE = 0.35
VOICE_WEIGHT = 4.0
# A regression hedges, and leaves some of the pattern in. Chosen on the development speakers.
OVERSHOOT = 1.25
CORRECTION_ROUNDS = 3


def spectrum_of(speech: Tensor) -> Tensor:
    window = torch.hann_window(WINDOW_SAMPLES)
    return torch.stft(
        speech, FFT_SAMPLES, HOP_SAMPLES, WINDOW_SAMPLES, window, pad_mode="constant", return_complex=True
    )


def levels_db(speech: Tensor) -> Tensor:
    """(samples,) to the level in each of the filter's bands, (bands, frames)."""
    return 10 * (SHAPES @ spectrum_of(speech).abs().square() + 1e-10).log10()


def _relative_db(levels: Tensor) -> Tensor:
    """Levels (batch, bands, frames) against each clip's mean power, so that loudness does not matter."""
    mean_db = ((levels * 0.23026).logsumexp((1, 2), keepdim=True) - math.log(levels[0].numel())) / 0.23026
    return (levels - mean_db).clamp(min=FLOOR_DB)


def _speech_weights(relative_db: Tensor) -> Tensor:
    """(batch, bands, frames) to (batch, 1, frames): near 1 in speech, and small in the pauses."""
    return 0.1 + 0.9 * ((relative_db.amax(1, keepdim=True) + 15) / 5).sigmoid()


@torch.no_grad()
def period_frames(gains: Tensor) -> Tensor:
    """The lag at which each of (batch, bands, frames) best repeats, (batch,)."""
    # Differences, because slow changes follow the speech and would favour the shortest lag.
    moving = gains.diff(dim=-1)
    power = torch.fft.rfft(moving, 2 * max(gains.shape[-1], PERIOD_RANGE_FRAMES[1])).abs().square().sum(1)
    return PERIOD_RANGE_FRAMES[0] + torch.fft.irfft(power)[:, slice(*PERIOD_RANGE_FRAMES)].argmax(1)


def folded(values: Tensor, weights: Tensor, periods: Tensor) -> Tensor:
    """At each frame of (batch, bands, frames), the weighted mean of the others a whole period away."""
    phase = (torch.arange(values.shape[-1], device=values.device) % periods[:, None])[:, None]

    def others(terms: Tensor) -> Tensor:
        index = phase.expand_as(terms)
        return torch.zeros_like(terms).scatter_add(2, index, terms).gather(2, index) - terms

    return others(values * weights) / (others(weights) + 0.3)


def repeating_part(gains: Tensor, weights: Tensor) -> Tensor:
    """Gains (batch, bands, frames), moved toward their other periods as far as they resemble those.

    What a guess gets wrong follows the speech and does not repeat. Taking that out would change the voice.
    """
    elsewhere = folded(gains, weights, period_frames(gains))
    own, other = ((part.diff() * weights[..., 1:]).flatten(1) for part in (gains, elsewhere))
    return gains.lerp(elsewhere, F.cosine_similarity(own, other).relu()[:, None, None])


class _Stage(nn.Module):
    """Maps (batch, maps, bands, frames) to gains (batch, bands, frames). It hears the past and the future."""

    def __init__(self, maps: int, dilations: Sequence[int]) -> None:
        super().__init__()
        self.read = nn.Conv1d(maps * BAND_COUNT, CHANNELS, 3, padding=1)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.GroupNorm(1, CHANNELS),
                nn.Conv1d(CHANNELS, CHANNELS, 3, padding=dilation, dilation=dilation),
                nn.GELU(),
                nn.Conv1d(CHANNELS, CHANNELS, 1),
            )
            for dilation in dilations
        )
        self.context = nn.Linear(CHANNELS, CHANNELS)
        # Fine ripple looks alike in every band, and would not fit through the channels above.
        self.local = nn.Sequential(
            nn.Conv2d(maps, LOCAL_CHANNELS, 5, padding=2),
            nn.GELU(),
            nn.Conv2d(LOCAL_CHANNELS, 1, 3, padding=1),
        )
        self.write = nn.Conv1d(CHANNELS, (maps + 2) * BAND_COUNT, 1)
        nn.init.zeros_(self.write.weight)

    def forward(self, maps: Tensor) -> Tensor:
        hidden = self.read(maps.flatten(1, 2))
        for number, block in enumerate(self.blocks):
            hidden = hidden + block(hidden)
            if number == 0:
                hidden = hidden + self.context(F.gelu(hidden).mean(-1))[..., None]
        own, trust, shares = (
            self.write(F.group_norm(hidden, 1)).unflatten(1, (-1, BAND_COUNT)).tensor_split([1, 2], 1)
        )
        local = self.local(maps.contiguous(memory_format=torch.channels_last))
        return (own + (1 + trust) * local).float()[:, 0] + (shares * maps).sum(1)


class PurifierNetwork(nn.Module):
    """Guesses the gains, looks for a period in that guess, and guesses again knowing the other periods."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = _Stage(2, (1, 2, 4, 8)), _Stage(3, (1, 3))

    def forward(self, levels: Tensor) -> tuple[Tensor, Tensor]:
        """Protected levels in dB to a first and a final guess at the gains, all (batch, bands, frames)."""
        relative_db = _relative_db(levels)
        weights = _speech_weights(relative_db)
        # Without its long-term spectrum, the network cannot tell its few training speakers apart by it.
        centred = (relative_db - (relative_db * weights).sum(2, True) / weights.sum(2, True)) / UNIT_DB
        ripple = centred - F.avg_pool2d(centred, (5, 9), 1, (2, 4), count_include_pad=False)
        with mixed_precision(levels.device):
            first = self.first(torch.stack([centred / 3, ripple], 1))
        elsewhere = folded(first, weights, period_frames(first))
        with mixed_precision(levels.device):
            final = first + self.second(torch.stack([(centred - first) / 3, first, elsewhere], 1))
        return UNIT_DB * first, UNIT_DB * final

    @torch.no_grad()
    def purified(self, speech: Tensor, overshoot: float = OVERSHOOT) -> Tensor:
        """(samples,) at 16 kHz with the guessed gains taken out."""
        levels, window = levels_db(speech), torch.hann_window(WINDOW_SAMPLES)
        guess_db = repeating_part(self(levels[None])[1], _speech_weights(_relative_db(levels[None])))[0]
        wanted_db = levels - overshoot * guess_db
        # Overlapping frames blur a correction, so one round would take out only part of it.
        for _ in range(CORRECTION_ROUNDS):
            corrected = spectrum_of(speech) * 10 ** (SHAPES.T @ (wanted_db - levels_db(speech)) / 20)
            speech = torch.istft(
                corrected, FFT_SAMPLES, HOP_SAMPLES, WINDOW_SAMPLES, window, length=len(speech)
            )
        return speech / speech.abs().max().clamp(min=1)


def _crop(examples: Sequence[Tensor], random: torch.Generator) -> Tensor:
    """A random (2, bands, crop frames) of raw levels and gains, stretched in frequency like another voice."""
    example = examples[int(torch.randint(len(examples), (), generator=random))]
    start = int(torch.randint(max(1, example.shape[2] - CROP_FRAMES), (), generator=random))
    frames = (start + torch.arange(CROP_FRAMES)) % example.shape[2]
    bands = (torch.arange(BAND_COUNT) * (0.9 + 0.2 * torch.rand((), generator=random))).clamp(
        max=BAND_COUNT - 1
    )
    crop = example[..., frames]
    return crop[:, bands.floor().long()].lerp(crop[:, bands.ceil().long()], bands.frac()[:, None])


def _draw(examples: Sequence[Tensor], transplanted_share: float, random: torch.Generator) -> Tensor:
    """Raw levels and gains, (2, bands, crop frames): as they were, or with the gains of other moments."""
    raw_db, gains_db = _crop(examples, random)
    if torch.rand((), generator=random) < transplanted_share:
        # A handful of profiles would be learned by heart. Shifted blends of them are new, and keep a period.
        one, other = (
            _crop(examples, random)[1].roll(int(torch.randint(-8, 9, (), generator=random)), 0)
            for _ in range(2)
        )
        angle = 2 * torch.pi * torch.rand((), generator=random)
        gains_db = angle.cos() * one + angle.sin() * other
    return torch.stack([raw_db, gains_db])


def _voice_distance(encoder: CompactEncoder, raw_db: Tensor, restored_db: Tensor) -> Tensor:
    """How far `encoder` finds the voices in two sets of levels apart, (batch, bands, frames) each."""
    to_mel = encoder.mel_power.mel_scale.fb.T @ (SHAPES / SHAPES.sum(1, keepdim=True)).T.to(raw_db.device)
    powers = [to_mel @ 10 ** (_relative_db(levels) / 10) for levels in (raw_db, restored_db)]
    with mixed_precision(raw_db.device):
        raw, restored = (encoder.embed_mel_power(power) for power in powers)
    return 1 - F.cosine_similarity(raw, restored).mean()


def example(raw: Tensor, protected: Tensor) -> Tensor:
    """Two recordings (samples,) to the raw levels and the gains, (2, bands, frames)."""
    return torch.stack([(raw_db := levels_db(raw)), levels_db(protected) - raw_db])


def purifier_loss(
    network: PurifierNetwork,
    encoder: CompactEncoder,
    examples: Sequence[Tensor],
    random: torch.Generator,
    transplanted_share: float = TRANSPLANTED_SHARE,
) -> Tensor:
    """On one batch. Besides the gains, the network is to restore the voice that `encoder` hears."""
    batch = torch.stack([_draw(examples, transplanted_share, random) for _ in range(BATCH)], 1)
    raw_db, gains_db = batch.to(next(network.parameters()).device)
    weights = _speech_weights(_relative_db(raw_db))
    guesses = network(raw_db + gains_db)
    errors = (F.smooth_l1_loss(guess, gains_db, reduction="none", beta=3) for guess in guesses)
    first, final = ((error * weights).mean() for error in errors)
    voice = _voice_distance(encoder, raw_db, raw_db + gains_db - guesses[1])
    return 0.3 * first + final + VOICE_WEIGHT * voice


def train_purifier(
    encoder: CompactEncoder, pairs: Sequence[tuple[Tensor, Tensor]], steps: int, random: torch.Generator
) -> PurifierNetwork:
    """Train on raw and protected recordings, (samples,) each."""
    examples, network = [example(*pair) for pair in pairs], initialised(PurifierNetwork, random)

    def loss_at(step: int) -> Tensor:
        return purifier_loss(network, encoder, examples, random)

    def schedule(step: int, steps: int) -> float:
        return min(1.0, (step + 1) / 20, 1.5 * (1 - step / steps))

    optimiser = torch.optim.AdamW(
        network.parameters(), LEARNING_RATE, (0.9, 0.98), weight_decay=0.05, fused=True
    )
    list(descend(optimiser, loss_at, steps, schedule=schedule))
    return network.eval()
