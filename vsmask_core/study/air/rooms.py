"""Room responses at 16 kHz, from a user's folder or simulated, and what they do to a sound."""

import re
from pathlib import Path

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.errors import VSMaskError
from vsmask_core.media.audio import find_audio, read_speech
from vsmask_core.method.settings import FIT_RATE_HZ

Rooms = dict[str, Tensor]

RESPONSE_SAMPLES = FIT_RATE_HZ
#: Where the direct sound lies. A band-limited impulse rings before it peaks; cutting that off colours it.
LEAD_SAMPLES = 8
#: The time that each simulated room takes to decay by 60 dB.
SIMULATED_DECAYS_S = {"booth": 0.15, "lecture": 0.7, "meeting": 0.3, "office": 0.45}
#: The direct sound against the reverberation, at each of a simulated room's positions.
SIMULATED_DIRECT_DB = (7.0, 3.0, -1.0)
FIRST_ECHO_S = 0.003


def _simulated(seed: int) -> Rooms:
    """The statistical model of a room: the direct sound, then exponentially decaying noise."""
    generator, rooms = torch.Generator().manual_seed(seed), {}
    for room, decay_s in SIMULATED_DECAYS_S.items():
        times_s = torch.arange(round(decay_s * FIT_RATE_HZ)) / FIT_RATE_HZ
        envelope = 10 ** (-3 * times_s / decay_s) * (times_s >= FIRST_ECHO_S)
        for position, direct_db in enumerate(SIMULATED_DIRECT_DB, 1):
            response = F.normalize(envelope * torch.randn(len(times_s), generator=generator), dim=0)
            response[0] = 10 ** (direct_db / 20)
            rooms[f"simulated_{room}_{position}"] = response
    return rooms


def _aligned(name: str, response: Tensor) -> Tensor:
    size = response.abs()
    if not size.isfinite().all() or not size.any():
        raise VSMaskError(f"The room response {name} is silent or damaged. Take it out of the folder.")
    # The first strong arrival, since an echo can be stronger than the direct sound.
    onset = int((size >= size.max() / 2).nonzero()[0])
    return F.normalize(F.pad(response, (LEAD_SAMPLES - onset, 0))[:RESPONSE_SAMPLES], dim=0)


def load_rooms(folder: str, seed: int) -> Rooms:
    """Responses (samples,) by name: of unit energy, at most 1 s long, and starting with the direct sound.

    A name is a file's path inside `folder`, without its suffix, so it can be published. An empty `folder`
    gives simulated rooms drawn from `seed`.
    """
    if not folder:
        return {name: _aligned(name, response) for name, response in _simulated(seed).items()}
    root, rooms = Path(str(folder)).expanduser(), {}
    if not root.is_dir():
        raise VSMaskError(f"There is no folder at {root}. Name a folder of room responses, or none.")
    for path in find_audio([root]):
        name = path.relative_to(root).with_suffix("").as_posix()
        if name in rooms:
            raise VSMaskError(f"Two room responses in {root} are called {name}. Rename one.")
        rooms[name] = _aligned(name, read_speech(path))
    return rooms


def folder_name(folder: str) -> str:
    """What a published record may say of the folder: its last part, or nothing for simulated rooms."""
    return Path(str(folder)).expanduser().resolve().name if folder else ""


def by_room(responses: Rooms) -> dict[str, Rooms]:
    """Group positions by their room: a subfolder, or else the name without closing numbers such as `_0_2`."""
    rooms: dict[str, Rooms] = {}
    for name, response in sorted(responses.items()):
        room = name.split("/")[0] if "/" in name else re.sub(r"([_-]\d+)+$", "", name)
        rooms.setdefault(room, {})[name] = response
    return rooms


def split_rooms(responses: Rooms) -> tuple[Rooms, Rooms]:
    """Responses to train on and to test on. Whole rooms take turns, so no room is on both sides."""
    rooms = list(by_room(responses).values())
    if len(rooms) < 2:
        raise VSMaskError(
            "Training and testing need two rooms or more, and files that differ only in closing numbers are "
            "one room. Give each room its own name or subfolder."
        )
    training, test = ({n: r for room in rooms[turn::2] for n, r in room.items()} for turn in (0, 1))
    return training, test


def reverberate(audio: Tensor, response: Tensor) -> Tensor:
    """Audio (..., samples) through a response (taps,) or (..., taps), at the same length. Differentiable."""
    samples = audio.shape[-1]
    response = response[..., :samples].to(audio)
    # torchaudio's fftconvolve transforms at the exact length, which is several times slower for most lengths.
    size = next_fast_len(samples + response.shape[-1] - 1, real=True)
    return torch.fft.irfft(torch.fft.rfft(audio, size) * torch.fft.rfft(response, size), size)[..., :samples]
