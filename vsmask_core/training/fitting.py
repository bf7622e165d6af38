"""The one training loop: fit a header and a predictor to one speaker, through the streaming engine."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from tqdm.auto import tqdm

from vsmask_core.compute import default_device
from vsmask_core.errors import VSMaskError
from vsmask_core.media.activity import without_pauses
from vsmask_core.method.engine import Engine
from vsmask_core.method.profile import Profile
from vsmask_core.method.settings import BLOCK_S, FIT_RATE_HZ, Settings
from vsmask_core.seeding import generator, initialised
from vsmask_core.speakers.base import SpeakerEncoder
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.training.descent import descend
from vsmask_core.training.loss import TRAINING_RMS, Loss, decoy_objectives, disguise_objectives, white_noise

#: The encoders in the loss of a default fit. They ship, so the attacker has them too.
SURROGATES = ("surrogate_ecapa", "surrogate_resnet", "surrogate_frames", "surrogate_colour")
MIN_SPEECH_S = 10
STREAMS = 4
CROP_S = 2.0
# Streams carry their state through several crops, so the predictor also meets the state of a long recording.
CROPS_PER_STREAM = 5
# The norm layers then switch to their stored statistics, and training hears exactly what users will get.
SETTLE_AT = 0.8


def surrogates() -> dict[str, SpeakerEncoder]:
    return {name: load_encoder(name) for name in SURROGATES}


def join_speech(clips: Iterable[Tensor]) -> Tensor:
    """Clips (samples,) at 16 kHz to one levelled recording, with long pauses cut short."""
    spoken = (kept for kept in map(without_pauses, clips) if len(kept))
    return torch.cat([torch.zeros(0), *(TRAINING_RMS * (kept - kept.mean()) / kept.std() for kept in spoken)])


def require_speech(speech: Tensor, minimum_s: float) -> None:
    if len(speech) < minimum_s * FIT_RATE_HZ:
        raise VSMaskError(
            f"The recordings hold {len(speech) // FIT_RATE_HZ} s of speech, without the pauses. "
            f"Give at least {minimum_s} s; a minute or more protects better."
        )


def draw_streams(speech: Tensor, samples: int, random: torch.Generator) -> Tensor:
    """Random stretches (streams, samples), each as if from another microphone, over a little noise."""
    starts = torch.randint(len(speech), (STREAMS, 1), generator=random)
    stretches = speech[(starts + torch.arange(samples)) % len(speech)]
    spectrum = torch.fft.rfft(stretches + white_noise((STREAMS, samples), -70, -30, random))
    knots_db = 3 * torch.randn(STREAMS, 1, 8, generator=random)
    colour_db = F.interpolate(knots_db, spectrum.shape[1], mode="linear")[:, 0]
    # One stream is cut off like a telephone's or a headset's, or the predictor would be lost on those.
    cutoff_hz = max(3_800, 7_000 * torch.rand((), generator=random).item())
    colour_db[0, torch.fft.rfftfreq(samples, 1 / FIT_RATE_HZ) > cutoff_hz] = -80
    return torch.fft.irfft(spectrum * 10 ** (colour_db / 20), samples)


def fit_profile(
    clips: Sequence[Tensor],
    encoders: Mapping[str, nn.Module],
    decoys: Mapping[str, Tensor],
    settings: Settings,
    *,
    seed: int | None = None,
    progress: bool = True,
    on_step: Callable[[float], None] | None = None,
) -> Profile:
    """Fit one speaker's `clips`, each (samples,) at 16 kHz, against frozen `encoders`.

    `decoys` are the voices that the paper's objective may pull toward. `on_step` is given each step's loss.
    Without a seed, the start and the secret target are drawn from the system, so that nobody can repeat them.
    """
    speech = join_speech(clips)
    require_speech(speech, MIN_SPEECH_S)
    if not encoders:
        raise VSMaskError("There is no encoder to fit against. Name at least one.")
    device = default_device()
    # Copies, so that the caller's encoders stay on their device and in their mode.
    copies = {name: copy.deepcopy(encoder).to(device) for name, encoder in encoders.items()}
    for encoder in copies.values():
        # cuDNN refuses to differentiate a recurrent layer that is in evaluation mode.
        for module in encoder.modules():
            module.training = isinstance(module, nn.RNNBase) and not module.dropout
    random = generator(seed)
    profile = initialised(partial(Profile, settings), random).to(device)
    profile.record = {"against": list(encoders), "speech_s": len(speech) / FIT_RATE_HZ}
    if settings.aim == "disguise":
        loss = Loss(disguise_objectives(copies, speech.to(device), settings, random), settings, device)
    else:
        objectives = decoy_objectives([*copies.values()], speech.to(device), decoys, settings)
        loss, profile.record["decoy"] = Loss(objectives, settings, device), objectives[1].decoy_name

    losses = []
    steps = _steps(profile, speech, loss, random)
    for value in tqdm(steps, "Fitting", settings.steps, disable=None if progress else True, leave=False):
        losses.append(round(value, 4))
        if on_step:
            on_step(losses[-1])
    profile.record["losses"] = losses
    return profile.cpu().eval()


def _crops(engine: Engine, speech: Tensor, random: torch.Generator) -> Iterator[tuple[Tensor, Tensor]]:
    """Raw and protected crops without end, (streams, samples) each."""
    # A header long enough to judge gets the first crop to itself: it must protect short clips unaided.
    header_s = engine.profile.settings.header_blocks * BLOCK_S
    crops_s = [header_s if header_s >= 0.5 else CROP_S] + [CROP_S] * (CROPS_PER_STREAM - 1)
    crop_samples = [round(duration_s * FIT_RATE_HZ) for duration_s in crops_s]
    while True:
        streams = draw_streams(speech, sum(crop_samples), random).to(engine.device)
        state = engine.start(STREAMS, int(torch.randint(2**31, (), generator=random)))
        for raw in streams.split(crop_samples, 1):
            protected, _, state = engine.step(raw, state)
            state = state.detached()
            yield raw, protected


def _steps(profile: Profile, speech: Tensor, loss: Loss, random: torch.Generator) -> Iterator[float]:
    settings, crops = profile.settings, _crops(Engine(profile.train(), FIT_RATE_HZ), speech, random)

    def loss_at(step: int) -> Tensor:
        if step == max(1, int(SETTLE_AT * settings.steps)):
            for module in profile.modules():
                module.training = not isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d)
        return loss(*next(crops), random)

    # The header is a plain table that only one step in five reaches, so it needs larger strides.
    groups = [
        {"params": profile.predictor.parameters(), "lr": settings.learning_rate},
        {"params": profile.header.parameters(), "lr": 0.15},
    ]
    return descend(torch.optim.Adam(groups, betas=(0.9, 0.99)), loss_at, settings.steps)
