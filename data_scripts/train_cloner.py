"""Train one compact cloner on background speakers, seen victims and demo voices. Run it again to resume.

python -m data_scripts.train_cloner adain_vc --corpus LIBRISPEECH_FOLDER
"""

from pathlib import Path

import torch
from torch import Tensor

from data_scripts.cloner_batches import SPEEDS_PERCENT, Crops
from data_scripts.cloner_data import speech_by_speaker
from data_scripts.cloner_losses import ConverterLosses, KnnLosses, SynthesizerLosses
from data_scripts.training import argument_parser, train
from vsmask_core.cloners.compact import LISTENERS
from vsmask_core.cloners.compact.converters import CompactAdainVc, CompactAutoVc
from vsmask_core.cloners.compact.knn_vc import KnnDecoder
from vsmask_core.cloners.compact.tts import DurationSynthesizer
from vsmask_core.compute import default_device, mixed_precision
from vsmask_core.shipped import save_weights, shipped_path
from vsmask_core.speakers.compact import CompactEncoder
from vsmask_core.study.corpus import Clip, demo_voices, librispeech

STEPS = {"adain_vc": 4400, "autovc": 6700, "sv2tts": 5000, "knn_vc": 4500}
SEED = 0


def train_cloner(name: str, clips: list[Clip], steps: int, folder: Path) -> Path:
    """Return the path of the weights."""
    torch.manual_seed(SEED)
    device, speech = default_device(), speech_by_speaker(clips)
    seen = {clip.speaker for clip in clips if clip.role == "attacker"}
    listeners = [CompactEncoder.load(shipped_path(name)).to(device) for name in LISTENERS]
    model: ConverterLosses | SynthesizerLosses | KnnLosses
    if name == "knn_vc":
        decoder = KnnDecoder()
        # Its features hold the voice, so they cannot serve for another speed; and it need not know anyone.
        model = KnnLosses(decoder, Crops(speech, set(), decoder.spectra, speeds=1), listeners)
    elif name == "sv2tts":
        synthesizer = DurationSynthesizer()
        crops = Crops(speech, seen, synthesizer.spectra, len(SPEEDS_PERCENT))
        model = SynthesizerLosses(synthesizer, crops, listeners)
    else:
        converter = CompactAdainVc() if name == "adain_vc" else CompactAutoVc()
        model = ConverterLosses(
            converter, Crops(speech, seen, converter.spectra, len(SPEEDS_PERCENT)), listeners
        )

    def losses(step: int) -> dict[str, Tensor]:
        with mixed_precision(device):
            return model(step)

    checkpoint = folder / f"{name}.checkpoint"
    train(
        model.to(device),
        losses,
        steps=steps,
        learning_rate=3e-3,
        weight_decay=0.05,
        checkpoint=checkpoint,
        seed=SEED,
    )
    weights = folder / f"{name}.safetensors"
    save_weights(weights, model.network, {"name": name, "steps": steps})
    return weights


def main() -> None:
    args = argument_parser(__doc__, STEPS).parse_args()
    corpus = librispeech(args.corpus)
    clips = corpus.select("attacker") + corpus.select("background") + demo_voices().select("defender")
    print(train_cloner(args.name, clips, args.steps or STEPS[args.name], args.out))


if __name__ == "__main__":
    main()
