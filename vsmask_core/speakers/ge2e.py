"""SV2TTS's speaker encoder: an LSTM trained with the GE2E loss (Wan et al., ICASSP 2018).

The original deletes long pauses with WebRTC's voice activity detector, which has no gradient and needs a
compiler. This one hears the whole clip, as the original does when that package is missing.
"""

import tempfile
import zipfile
from pathlib import Path
from typing import Self

import pooch
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchaudio.transforms import MelSpectrogram

from vsmask_core.speakers.base import SpeakerEncoder
from vsmask_core.speakers.checkpoints import fetch, locate, reading
from vsmask_core.storage import atomic_path, cache_dir
from vsmask_core.torch_files import read_tensors

# Resemblyzer bundles SV2TTS's weights. Installing it needs a compiler, so only this one file is taken.
WHEEL_URL = (
    "https://files.pythonhosted.org/packages/d9/b5/"
    "d897d5de5b2123a1ad5d32e8e007d83f76582f5c32c60992577263bd7c7e/Resemblyzer-0.1.4-py3-none-any.whl"
)
WHEEL_SHA256 = "8f12eb2f1a9982d32e8db7856de754709b59c93a77bcf0ff536584b619a9dd1f"
WEIGHTS_IN_WHEEL = "resemblyzer/pretrained.pt"
WEIGHTS_SHA256 = "39373b86598fa3da9fcddee6142382efe09777e8d37dc9c0561f41f0070f134e"

MEL_BINS = 40
HOP_SAMPLES = 160
PARTIAL_FRAMES = 160
STRIDE_FRAMES = 80
EMBEDDING_SIZE = 256
QUIETEST_LEVEL_DB = -30


def cached_weights() -> Path:
    path = cache_dir() / "models" / "ge2e.pt"
    if not (path.is_file() and pooch.file_hash(str(path)) == WEIGHTS_SHA256):
        with tempfile.TemporaryDirectory() as folder:
            wheel = fetch(WHEEL_URL, WHEEL_SHA256, Path(folder) / "resemblyzer.whl")
            with zipfile.ZipFile(wheel) as archive, atomic_path(path) as partial:
                partial.write_bytes(archive.read(WEIGHTS_IN_WHEEL))
    return path


def count_partials(samples: int) -> int:
    """How many overlapping 1.6 s windows a clip gets. The last must be three quarters full, unless alone."""
    frames = 1 + samples // HOP_SAMPLES
    starts = range(0, max(1, frames - PARTIAL_FRAMES + STRIDE_FRAMES + 1), STRIDE_FRAMES)
    last_is_sparse = samples / HOP_SAMPLES - starts[-1] < 0.75 * PARTIAL_FRAMES
    return max(1, len(starts) - last_is_sparse)


def raise_level(waveforms: Tensor) -> Tensor:
    """Amplify quiet clips, and attenuate none: the network hears linear power. (batch, samples)."""
    power = waveforms.square().mean(-1, keepdim=True).clamp_min(1e-12)
    return waveforms * (10 ** (QUIETEST_LEVEL_DB / 10) / power).sqrt().clamp_min(1)


class Ge2e(SpeakerEncoder):
    """256 non-negative dimensions of unit length, so that even strangers score far above zero."""

    name = "ge2e"

    def __init__(self) -> None:
        super().__init__()
        self.mel_power = MelSpectrogram(
            16_000,
            400,
            400,
            HOP_SAMPLES,
            n_mels=MEL_BINS,
            pad_mode="constant",
            norm="slaney",
            mel_scale="slaney",
        )
        self.lstm = nn.LSTM(MEL_BINS, EMBEDDING_SIZE, num_layers=3, batch_first=True)
        self.linear = nn.Linear(EMBEDDING_SIZE, EMBEDDING_SIZE)

    @classmethod
    def load(cls, path: Path | None = None) -> Ge2e:
        """From SV2TTS's `encoder.pt`, Resemblyzer's `pretrained.pt`, a folder of either, or from PyPI."""
        if path is None:
            path = cached_weights()
        path = locate(path, "pretrained.pt" if (path / "pretrained.pt").is_file() else "encoder.pt")
        encoder = cls()
        with reading(path, "GE2E"):
            weights = read_tensors(path)["model_state"]
            # The checkpoint also holds the scale and bias of the training loss.
            trained = {name: weights[name] for name, _ in encoder.named_parameters()}
            encoder.load_state_dict(trained, strict=False)
        return encoder.frozen()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # cuDNN gives no gradient through an LSTM in eval mode. Without dropout the two modes agree.
        self.lstm.train()
        return self

    def embed_partials(self, mel_power: Tensor) -> Tensor:
        """(partials, frames, bins) to (partials, 256)."""
        _, (hidden, _) = self.lstm(mel_power)
        vectors = F.relu(self.linear(hidden[-1])).float()
        return vectors / (vectors.norm(dim=-1, keepdim=True) + 1e-5)

    def forward(self, waveforms: Tensor) -> Tensor:
        """(batch, samples) to (batch, 256)."""
        batch, samples = waveforms.shape
        count = count_partials(samples)
        covered_samples = ((count - 1) * STRIDE_FRAMES + PARTIAL_FRAMES) * HOP_SAMPLES
        with torch.autocast(waveforms.device.type, enabled=False):
            padded = F.pad(raise_level(waveforms.float()), (0, max(0, covered_samples - samples)))
            partials = self.mel_power(padded).unfold(-1, PARTIAL_FRAMES, STRIDE_FRAMES)[:, :, :count]
        vectors = self.embed_partials(partials.permute(0, 2, 3, 1).flatten(0, 1))
        return F.normalize(vectors.unflatten(0, (batch, count)).mean(1), dim=-1)
