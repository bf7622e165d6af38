"""The one training loop: fit a header and a predictor to one speaker, through the streaming engine."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from tqdm.auto import trange

from vsmask_core.compute import default_device
from vsmask_core.errors import VSMaskError
from vsmask_core.method.engine import Engine
from vsmask_core.method.profile import Profile
from vsmask_core.method.settings import BLOCK_S, FIT_RATE_HZ, Settings
from vsmask_core.training.loss import TRAINING_RMS, Loss, white_noise

MIN_SPEECH_S = 10
STREAMS = 4
CROP_S = 2.0
# Streams carry their state through several crops, so the predictor also meets the state of a long recording.
CROPS_PER_STREAM = 5
# The norm layers then switch to their stored statistics, and training hears exactly what users will get.
SETTLE_AT = 0.8


def join_speech(clips: Iterable[Tensor]) -> Tensor:
    """Clips (samples,) at 16 kHz to one levelled recording, with long pauses cut short."""
    frame_samples, pieces = FIT_RATE_HZ // 10, [torch.zeros(0)]
    for clip in clips:
        frames = clip[: len(clip) // frame_samples * frame_samples].reshape(-1, frame_samples)
        level = frames.std(1) if len(frames) else torch.zeros(1)
        if level.max() > 1e-4:
            # Within 30 dB of the loud frames counts as speech, and so do 0.2 s on either side.
            active = level > 0.03 * level[level > 0.01 * level.max()].quantile(0.9)
            kept = frames[F.max_pool1d(active[None].float(), 5, 1, 2)[0].bool()].flatten()
            pieces.append(TRAINING_RMS * (kept - kept.mean()) / kept.std())
    return torch.cat(pieces)


def require_speech(speech: Tensor, minimum_s: float) -> None:
    if len(speech) < minimum_s * FIT_RATE_HZ:
        raise VSMaskError(
            f"The recordings hold {len(speech) // FIT_RATE_HZ} s of speech, without the pauses. "
            f"Give at least {minimum_s} s; a minute or more protects better."
        )


def draw_streams(speech: Tensor, samples: int) -> Tensor:
    """Random stretches (streams, samples), each as if from another microphone, over a little noise."""
    starts = torch.randint(len(speech), (STREAMS, 1))
    stretches = speech[(starts + torch.arange(samples)) % len(speech)] + white_noise(
        (STREAMS, samples), -70, -30
    )
    spectrum = torch.fft.rfft(stretches)
    colour_db = F.interpolate(3 * torch.randn(STREAMS, 1, 8), spectrum.shape[1], mode="linear")[:, 0]
    # One stream is cut off like a telephone's or a headset's, or the predictor would be lost on those.
    colour_db[
        0, torch.fft.rfftfreq(samples, 1 / FIT_RATE_HZ) > max(3_800, 7_000 * torch.rand(()).item())
    ] = -80
    return torch.fft.irfft(spectrum * 10 ** (colour_db / 20), samples)


def rate_schedule(step: int, steps: int) -> float:
    """The share of the full learning rate: it rises over ten steps, and falls to zero in the second half."""
    return min(1.0, (step + 1) / 10, 2 * (1 - step / steps))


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

    `decoys` are candidate voices to pull toward. `on_step` is given each step's loss. Without a seed the
    start is drawn from the system, so that nobody can refit the same profile from the same recordings.
    """
    speech = join_speech(clips)
    require_speech(speech, MIN_SPEECH_S)
    if not encoders:
        raise VSMaskError("There is no encoder to fit against. Name at least one.")
    device = default_device()
    # Copies, so that the caller's encoders stay on their device and in their mode.
    copies = [copy.deepcopy(encoder).to(device) for encoder in encoders.values()]
    for encoder in copies:
        # cuDNN refuses to differentiate a recurrent layer that is in evaluation mode.
        for module in encoder.modules():
            module.training = isinstance(module, nn.RNNBase) and not module.dropout
    voices = {name: voice.to(device) for name, voice in decoys.items()}
    loss = Loss(copies, speech.to(device), voices, settings)

    with torch.random.fork_rng([]):
        torch.default_generator.seed() if seed is None else torch.default_generator.manual_seed(seed)
        profile = Profile(settings).to(device)
        losses = _optimise(profile, speech, loss, progress, on_step)
    profile.record = {
        "against": list(encoders),
        "decoy": loss.decoy_name,
        "speech_s": len(speech) / FIT_RATE_HZ,
        "losses": losses,
    }
    return profile.cpu().eval()


def _optimise(
    profile: Profile,
    speech: Tensor,
    loss: Loss,
    progress: bool,
    on_step: Callable[[float], None] | None,
) -> list[float]:
    losses: list[float] = []
    settings, engine = profile.settings, Engine(profile.train(), FIT_RATE_HZ)
    # The header is a plain table that only one step in five reaches, so it needs larger strides.
    groups = [
        {"params": profile.predictor.parameters(), "initial_lr": settings.learning_rate},
        {"params": profile.header.parameters(), "initial_lr": 0.15},
    ]
    optimiser = torch.optim.Adam(groups, betas=(0.9, 0.99))
    # A header long enough to judge gets the first crop to itself: it must protect short clips unaided.
    header_s = settings.header_blocks * BLOCK_S
    crops_s = [header_s if header_s >= 0.5 else CROP_S] + [CROP_S] * (CROPS_PER_STREAM - 1)
    crop_samples = [round(duration_s * FIT_RATE_HZ) for duration_s in crops_s]

    for step in trange(settings.steps, desc="Fitting", disable=None if progress else True, leave=False):
        if step % CROPS_PER_STREAM == 0:
            crops = draw_streams(speech, sum(crop_samples)).to(engine.device).split(crop_samples, 1)
            state = engine.start(STREAMS, int(torch.randint(2**31, ())))
        if step == max(1, int(SETTLE_AT * settings.steps)):
            for module in profile.modules():
                module.training = not isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d)
        raw = crops[step % CROPS_PER_STREAM]
        protected, _, state = engine.step(raw, state)
        state = state.detached()
        value = loss(raw, protected)

        optimiser.zero_grad()
        value.backward()
        nn.utils.clip_grad_norm_(profile.parameters(), 1.0, error_if_nonfinite=True)
        for group in optimiser.param_groups:
            group["lr"] = group["initial_lr"] * rate_schedule(step, settings.steps)
        optimiser.step()
        losses.append(round(value.item(), 4))
        if on_step:
            on_step(losses[-1])
    return losses
