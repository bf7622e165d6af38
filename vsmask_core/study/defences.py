"""Defences behind one interface: VSMask, and the baselines that it has to beat."""

from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.method.bands import BAND_COUNT, PAPER_WEIGHTS, band_limits_db
from vsmask_core.method.framing import Framing
from vsmask_core.method.injector import Injector
from vsmask_core.method.peaks import limit
from vsmask_core.method.profile import Profile
from vsmask_core.method.protector import Protector
from vsmask_core.method.settings import FIT_RATE_HZ, Settings, blocks
from vsmask_core.speakers.base import SpeakerEncoder
from vsmask_core.study.cache import cached_path, code_digest, fingerprint
from vsmask_core.training.decoys import decoy_voices
from vsmask_core.training.fitting import fit_profile

#: One clip (samples,) at 16 kHz and a seed, to the protected clip.
Protection = Callable[[Tensor, int], Tensor]
BLOCK_SAMPLES = Framing.at(FIT_RATE_HZ).block_samples


@cache
def _injector() -> Injector:
    return Injector(Framing.at(FIT_RATE_HZ), torch.device("cpu"))


def equalised(audio: Tensor, gains_db: Tensor) -> Tensor:
    """16 kHz (batch, samples) through VSMask's filter and limiter, with gains (blocks, bands) that repeat."""
    injector = _injector()
    padded = F.pad(audio, (injector.framing.past_samples, -audio.shape[1] % BLOCK_SAMPLES))
    frames = padded.unfold(1, injector.framing.frame_samples, BLOCK_SAMPLES)
    # The first block fades from its own filter, as in the engine.
    order = torch.arange(-1, frames.shape[1]).clamp(min=0) % len(gains_db)
    filtered = injector(frames, injector.responses(gains_db)[None, order])
    return limit(filtered[:, : audio.shape[1]], 0.0, FIT_RATE_HZ)[0]


def suffixed(name: str, suffix: str) -> str:
    """A method's plain name stands for its default settings, so any other takes a suffix."""
    return f"{name}_{suffix}" if suffix else name


class Defence:
    """A subclass sets `name` and writes `protect`, or `prepare` if it has to learn the speaker first."""

    name: str
    #: The cloner whose encoder was the surrogate, `ensemble`, or `none`.
    trained_on = "none"
    #: The names of the encoders in its loss. A verifier among them makes a trial white-box.
    surrogates: tuple[str, ...] = ()

    def protect(self, clip: Tensor, seed: int) -> Tensor:
        raise NotImplementedError

    def prepare(self, recordings: Sequence[Tensor], seed: int) -> Protection:
        """Learn one speaker from their `defender` clips."""
        return self.protect


class Raw(Defence):
    """No defence: what every other figure is read against."""

    name = "raw"

    def protect(self, clip: Tensor, seed: int) -> Tensor:
        return clip


class Noise(Defence):
    """White noise, `snr_db` under the clip's level."""

    def __init__(self, snr_db: float = 10.0, suffix: str = "") -> None:
        self.name, self.snr_db = suffixed("noise", suffix), snr_db

    def protect(self, clip: Tensor, seed: int) -> Tensor:
        noise = torch.randn(len(clip), generator=torch.Generator().manual_seed(seed))
        return clip + noise * clip.std() * 10 ** (-self.snr_db / 20)


class RandomFilter(Defence):
    """VSMask's filter with gains drawn afresh every `hold_s`: what the damage alone achieves, without aim."""

    def __init__(self, strength_db: float = 8.0, hold_s: float = 0.08, suffix: str = "") -> None:
        self.name, self.strength_db, self.hold_s = suffixed("random_filter", suffix), strength_db, hold_s

    def protect(self, clip: Tensor, seed: int) -> Tensor:
        count = 2 + len(clip) // BLOCK_SAMPLES
        knots = torch.randn(
            1, BAND_COUNT, 2 + count // blocks(self.hold_s), generator=torch.Generator().manual_seed(seed)
        )
        shares = F.interpolate(2 * knots, count, mode="linear")[0].T.tanh()
        return equalised(clip[None], band_limits_db(self.strength_db, PAPER_WEIGHTS) * shares)[0]


class ProfileProtection:
    """A protection that shows its profile, so that the bench can leak it to an attack."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile

    def __call__(self, clip: Tensor, seed: int) -> Tensor:
        return torch.from_numpy(Protector(self.profile, FIT_RATE_HZ, seed=seed).feed(clip.numpy()))


def protection_by(profile: Profile) -> Protection:
    """The streaming path that users get."""
    return ProfileProtection(profile)


class Fitted(Defence):
    """Learns each speaker against `encoders`. `settings` gives the bounds, the loss and the steps."""

    def __init__(
        self,
        settings: Settings,
        encoders: Sequence[SpeakerEncoder],
        suffix: str = "",
        trained_on: str = "ensemble",
    ) -> None:
        self.settings, self.encoders, self.trained_on = settings, encoders, trained_on
        self.name, self.surrogates = suffixed(self.plain_name(), suffix), tuple(e.name for e in encoders)

    def plain_name(self) -> str:
        return type(self).name


class VSMask(Fitted):
    """A profile fitted for each speaker. Anything but a preset's default settings takes a `suffix`."""

    def plain_name(self) -> str:
        return {"live": "vsmask_live", "paper": "vsmask"}[self.settings.preset]

    def fit(self, recordings: Sequence[Tensor], seed: int) -> Profile:
        """Fit, or load the profile that the same inputs gave before."""
        encoders = {encoder.name: encoder for encoder in self.encoders}
        decoys, prints = decoy_voices(), [fingerprint(encoder) for encoder in encoders.values()]
        code = code_digest(fit_profile.__module__)
        path = cached_path("profiles", code, self.settings, prints, list(recordings), decoys, seed)
        if path.exists():
            return Profile.load(path)
        profile = fit_profile(recordings, encoders, decoys, self.settings, seed=seed)
        if None not in prints:
            profile.save(path)
        return profile

    def prepare(self, recordings: Sequence[Tensor], seed: int) -> Protection:
        return protection_by(self.fit(recordings, seed))
