"""Frame features of the pretrained wav2vec2, which the kNN cloners match on."""

import hashlib
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.cloners.base import Cloner
from vsmask_core.compute import mixed_precision
from vsmask_core.errors import VSMaskError

HUB_ID = "facebook/wav2vec2-base-960h"
HOP_SAMPLES = 320
RECEPTIVE_FIELD_SAMPLES = 400
#: One row of the study's tables: its references and its sources. A clip's features take about 3 MB.
KEPT_CLIPS = 192


@cache
def load_wav2vec2(source: str = HUB_ID) -> Any:
    """The CTC model from a hub id or a folder."""
    from transformers import Wav2Vec2ForCTC, logging

    # The published file lacks a vector that only training uses, and the loader reports that at length.
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        model = Wav2Vec2ForCTC.from_pretrained(source).eval().requires_grad_(False)
    except OSError as error:
        raise VSMaskError(
            f"Could not load {source}. Check the connection to huggingface.co, or give its folder."
        ) from error
    # The loader draws that vector at random, which would give the same weights another hash each time.
    if hasattr(model.wav2vec2, "masked_spec_embed"):
        model.wav2vec2.masked_spec_embed.zero_()
    return model


@cache
def _weights_sha256(model: Any) -> str:
    sha = hashlib.sha256(model.config.to_json_string().encode())
    for weights in model.state_dict().values():
        sha.update(weights.cpu().contiguous().numpy())
    return sha.hexdigest()


class Wav2vec2Cloner(Cloner):
    """A cloner whose `model` pickles as its name, so that a worker loads its own and is not sent 360 MB."""

    model: Any

    def __getstate__(self) -> dict[str, Any]:
        source = self.model.name_or_path
        source = str(Path(source).absolute()) if Path(source).is_dir() else source
        return vars(self) | {"model": (source, _weights_sha256(self.model))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        source, sha256 = state["model"]
        vars(self).update(state, model=load_wav2vec2(source))
        if _weights_sha256(self.model) != sha256:
            raise VSMaskError(
                f"A worker has other weights for {source}. Give it the same files, and restart it."
            )


@torch.no_grad()
def layer_features(model: Any, waveform: Tensor, layers: int) -> list[Tensor]:
    """(samples,) to the input of the transformer and the output of its first `layers` layers.

    Each is (1 + samples // 320, 768), with frame i centred on sample 320 i like a centred STFT's.
    """
    waveform = (waveform - waveform.mean()) / (waveform.std() + 1e-7)
    padded = F.pad(waveform, (RECEPTIVE_FIELD_SAMPLES // 2,) * 2)[None].to(model.device)
    network, encoder = model.wav2vec2, model.wav2vec2.encoder
    # The model's own forward pass cannot stop early, and matching needs a third of its layers.
    with mixed_precision(model.device):
        hidden, _ = network.feature_projection(network.feature_extractor(padded).mT)
        states = [encoder.layer_norm(hidden + encoder.pos_conv_embed(hidden))]
        for layer in encoder.layers[:layers]:
            states.append(layer(states[-1]))
    return [state[0].float().cpu() for state in states]


@lru_cache(KEPT_CLIPS)
def _kept(model: Any, samples_sha256: bytes) -> dict[int, Tensor]:
    return {}


def shared_features(model: Any, waveform: Tensor, layers: Sequence[int]) -> Tensor:
    """The `layer_features` with these numbers, (layers, frames, 768).

    They are most of a clone's cost, so recent clips' are kept: every trial meets the same few sources, and
    both kNN cloners meet each reference.
    """
    kept = _kept(model, hashlib.sha256(waveform.numpy().tobytes()).digest())
    if not kept.keys() >= set(layers):
        states = layer_features(model, waveform, max(layers))
        kept |= {layer: states[layer] for layer in layers}
    return torch.stack([kept[layer] for layer in layers])
