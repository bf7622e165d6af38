"""Cloners by name."""

from pathlib import Path

from vsmask_core.cloners.adain_vc import AdainVc
from vsmask_core.cloners.autovc import AutoVc
from vsmask_core.cloners.base import Cloner
from vsmask_core.cloners.compact.converters import CompactAdainVc, CompactAutoVc, CompactConverter
from vsmask_core.cloners.compact.knn_vc import KnnDecoder, KnnVc
from vsmask_core.cloners.compact.tts import CompactSv2tts, DurationSynthesizer
from vsmask_core.cloners.knn import KnnFrames
from vsmask_core.cloners.sv2tts import Sv2tts
from vsmask_core.cloners.wav2vec2 import HUB_ID
from vsmask_core.errors import VSMaskError
from vsmask_core.shipped import load_weights, shipped_path

#: Each name's label.
CLONERS = {
    "adain_vc": "AdaIN-VC",
    "autovc": "AutoVC",
    "sv2tts": "SV2TTS",
    "knn_vc": "kNN-VC",
    "knn_frames": "Pasted frames",
}


def load_compact(path: Path, wav2vec2: str = HUB_ID) -> Cloner:
    """A compact cloner from the weights that `data_scripts.train_cloner` wrote."""
    weights, settings = load_weights(path)
    networks = (CompactAdainVc, CompactAutoVc, DurationSynthesizer, KnnDecoder)
    network = {kind.name: kind for kind in networks}[settings["name"]]()  # type: ignore[attr-defined]
    network.load_state_dict(weights)
    if isinstance(network, KnnDecoder):
        return KnnVc(network, wav2vec2)
    return CompactSv2tts(network) if isinstance(network, DurationSynthesizer) else CompactConverter(network)  # type: ignore[arg-type]


def load_cloner(spec: str) -> Cloner:
    """`name` for the version that ships, or `name=FOLDER`.

    The folder holds the authors' checkpoints for the paper's three cloners, and wav2vec2 for the kNN cloners.
    `sv2tts=hub` downloads the authors' checkpoints.
    """
    name, _, folder = spec.strip().partition("=")
    if name not in CLONERS:
        raise VSMaskError(f"There is no cloner {name!r}. Choose from {', '.join(CLONERS)}.")
    cloner = _load(name, folder)
    cloner.label = CLONERS[name]
    return cloner


def _load(name: str, folder: str) -> Cloner:
    if name == "knn_frames":
        return KnnFrames(folder or HUB_ID)
    if name == "knn_vc" or not folder:
        return load_compact(shipped_path(name), folder or HUB_ID)
    published = AdainVc if name == "adain_vc" else AutoVc if name == "autovc" else Sv2tts
    return published.from_published(None if folder == "hub" else folder)
