"""SpeechBrain's pretrained ECAPA-TDNN (Desplanques et al., Interspeech 2020), the paper's verifier."""

from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from speechbrain.lobes.features import Fbank
from speechbrain.lobes.models.ECAPA_TDNN import ECAPA_TDNN
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.speakers.base import SpeakerEncoder
from vsmask_core.speakers.checkpoints import UnavailableEncoderError, locate, reading
from vsmask_core.torch_files import read_tensors

HUB_ID = "speechbrain/spkrec-ecapa-voxceleb"
FILE_NAME = "embedding_model.ckpt"
PUBLISHED_THRESHOLD = 0.25
MEL_BINS = 80
# The widest dilated convolution reflects four frames at each edge.
SHORTEST_SAMPLES = 5 * 160


def _network(weights: dict[str, Tensor]) -> ECAPA_TDNN:
    """The published architecture, at the widths of these weights.

    SpeechBrain's own loader would build it from `hyperparams.yaml`, which can run any code.
    """
    network = ECAPA_TDNN(
        MEL_BINS,
        channels=[len(weights["blocks.0.conv.conv.weight"])] * 4 + [len(weights["mfa.conv.conv.weight"])],
        kernel_sizes=[5, 3, 3, 3, 1],
        dilations=[1, 2, 3, 4, 1],
        attention_channels=len(weights["asp.tdnn.conv.conv.weight"]),
        lin_neurons=len(weights["fc.conv.weight"]),
    )
    network.load_state_dict(weights)
    return network


def _download() -> Path:
    try:
        return Path(hf_hub_download(HUB_ID, FILE_NAME))
    except Exception as error:  # The hub's errors share no base class with those of its HTTP library.
        message = f"Cannot download {HUB_ID} from the Hugging Face hub ({type(error).__name__})."
        raise UnavailableEncoderError(message) from error


class Ecapa(SpeakerEncoder):
    """The embeddings of SpeechBrain's `encode_batch`, whose `verify_batch` accepts a cosine above 0.25."""

    name = "ecapa"
    published_threshold = PUBLISHED_THRESHOLD

    def __init__(self, network: ECAPA_TDNN) -> None:
        super().__init__()
        self.fbank = Fbank(n_mels=MEL_BINS)
        self.network = network

    @classmethod
    def load(cls, source: Path | None = None) -> Ecapa:
        """From a copy of the hub's folder, its `embedding_model.ckpt`, or by default from the hub."""
        path = locate(source, FILE_NAME) if source else _download()
        with reading(path, "ECAPA-TDNN"):
            network = _network(read_tensors(path))
        return cls(network).frozen()

    def forward(self, waveforms: Tensor) -> Tensor:
        """(batch, samples) to (batch, 192)."""
        padded = F.pad(waveforms.float(), (0, max(0, SHORTEST_SAMPLES - waveforms.shape[-1])))
        with torch.autocast(waveforms.device.type, enabled=False):
            features = self.fbank(padded)
        return self.network(features - features.mean(1, keepdim=True))[:, 0].float()
