"""Fit many background speakers' profiles, and train the attacker's purifier on them. Run it again to resume.

python -m data_scripts.train_purifier purifier --corpus LIBRISPEECH_FOLDER --more FOLDER_OF_SPEAKERS
"""

from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from data_scripts.training import argument_parser, train
from vsmask_core.compute import default_device
from vsmask_core.media.audio import as_pcm16, find_audio, read_speech
from vsmask_core.method.protector import Protector
from vsmask_core.method.settings import FIT_RATE_HZ, OPPOSITE, Settings, preset
from vsmask_core.shipped import save_weights, shipped_path
from vsmask_core.speakers.compact import CompactEncoder
from vsmask_core.storage import atomic_path
from vsmask_core.study.attacks.purifier import LEARNING_RATE, PurifierNetwork, example, purifier_loss
from vsmask_core.study.cache import digest
from vsmask_core.study.corpus import librispeech
from vsmask_core.training.decoys import decoy_voices
from vsmask_core.training.fitting import fit_profile, surrogates

STEPS = 4_000
#: How many speakers get the default, its positive control, and the paper's preset. Short fits are affordable.
PROFILES = {
    preset("live", steps=90): 100,
    preset("live", **OPPOSITE, steps=90): 10,
    preset("paper", strength_db=14.0, steps=60): 4,
}
LEAST_S, MOST_S = 50, 100
#: One speaker in this many is also shown unprotected, so that the purifier learns to leave such speech alone.
RAW_EVERY = 10
#: With this many profiles there is little need for made-up ones.
TRANSPLANTED_SHARE = 0.1
ENCODERS = ("surrogate_resnet", "surrogate_ecapa")


def voices(corpus: Path, more: Path | None) -> Iterator[Tensor]:
    """The speech (samples,) of each speaker who has enough to fit a profile on."""
    background = librispeech(corpus).select("background")
    speakers = [
        [c.path for c in background if c.speaker == s] for s in sorted({c.speaker for c in background})
    ]
    speakers += [find_audio([folder]) for folder in sorted(more.glob("*/"))] if more else []
    for paths in speakers:
        if len(speech := torch.cat([read_speech(path) for path in paths[:25]])) >= LEAST_S * FIT_RATE_HZ:
            yield speech[: MOST_S * FIT_RATE_HZ]


def protected_example(raw: Tensor, settings: Settings, seed: int, folder: Path) -> Tensor:
    """Levels and gains, (2, bands, frames), under a profile of the speaker's own. It is kept in `folder`."""
    path = folder / f"{digest(raw, settings, seed)[:16]}.pt"
    if not path.exists():
        profile = fit_profile([raw], surrogates(), decoy_voices(), settings, seed=seed, progress=False)
        protected = torch.from_numpy(Protector(profile, FIT_RATE_HZ, seed=seed).feed(raw.numpy()))
        with atomic_path(path) as partial:
            torch.save(example(raw, as_pcm16(protected)).half(), partial)
    return torch.load(path, weights_only=True).float()


def train_purifier(speech: list[Tensor], profiles: dict[Settings, int], steps: int, folder: Path) -> Path:
    fits = [(settings, raw) for settings, count in profiles.items() for raw in islice(cycle(speech), count)]
    examples = []
    for number, (settings, raw) in enumerate(tqdm(fits, disable=None)):
        examples.append(protected_example(raw, settings, number, folder / "purifier"))
        if number % RAW_EVERY == 0:
            examples.append(example(raw, raw))
    torch.manual_seed(0)
    network = PurifierNetwork().to(device := default_device())
    encoders = [CompactEncoder.load(shipped_path(name)).to(device) for name in ENCODERS]

    def losses(step: int) -> dict[str, Tensor]:
        encoder, random = encoders[step % len(encoders)], torch.default_generator
        return {"all": purifier_loss(network, encoder, examples, random, TRANSPLANTED_SHARE)}

    checkpoint, weights = folder / "purifier.checkpoint", folder / "purifier.safetensors"
    train(
        network,
        losses,
        steps=steps,
        learning_rate=LEARNING_RATE,
        weight_decay=0.05,
        checkpoint=checkpoint,
        seed=6,
    )
    save_weights(weights, network.cpu(), {"profiles": len(fits), "steps": steps})
    return weights


def main() -> None:
    parser = argument_parser(__doc__, ["purifier"])
    parser.add_argument("--more", type=Path, help="a folder with a sub-folder for each further speaker")
    args = parser.parse_args()
    print(train_purifier([*voices(args.corpus, args.more)], PROFILES, args.steps or STEPS, args.out))


if __name__ == "__main__":
    main()
