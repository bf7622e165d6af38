"""Train one compact speaker encoder on the background speakers. Run it again to resume.

python -m data_scripts.train_encoder surrogate_ecapa --corpus LIBRISPEECH_FOLDER
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchaudio.functional import resample
from tqdm import tqdm

from data_scripts.training import argument_parser, train
from vsmask_core.compute import default_device, mixed_precision
from vsmask_core.shipped import save_weights
from vsmask_core.speakers.compact import EMBEDDING_SIZE, MEL_BINS, CompactEncoder
from vsmask_core.storage import atomic_path, cache_dir
from vsmask_core.study.corpus import Clip, librispeech


@dataclass(frozen=True)
class Recipe:
    architecture: str
    width: int
    steps: int
    seed: int
    floor: float = 1e-6
    hears_colour: bool = False


RECIPES = {
    "surrogate_ecapa": Recipe("ecapa", 192, 4000, seed=1),
    "surrogate_resnet": Recipe("resnet", 24, 4000, seed=2),
    "surrogate_frames": Recipe("frames", 384, 1600, seed=4, floor=1e-4),
    "surrogate_colour": Recipe("frames", 384, 1600, seed=5, floor=1e-4, hears_colour=True),
    "demo_judge": Recipe("ecapa", 160, 3000, seed=3),
}
# A voice played faster is another voice, so each speed of each speaker is a class of its own.
SPEEDS_PERCENT = (86, 93, 100, 108, 116)
BATCH_SIZE = 64
CROP_FRAMES = 160


def log_mel_by_class(clips: list[Clip], encoder: CompactEncoder) -> list[Tensor]:
    """One (frames, bins) half-precision log-mel tensor per speaker and speed, cached by the clips' paths."""
    key = hashlib.sha256(repr(([clip.path for clip in clips], SPEEDS_PERCENT)).encode()).hexdigest()[:16]
    path = cache_dir() / "training" / f"encoder-features-{key}.pt"
    if not path.exists():
        classes = []
        for speaker in tqdm(sorted({clip.speaker for clip in clips}), desc="features", disable=None):
            speech = torch.cat([clip.load() for clip in clips if clip.speaker == speaker])
            speech /= speech.std()
            for speed in SPEEDS_PERCENT:
                power = encoder.mel_power(resample(speech, speed, 100, lowpass_filter_width=16))
                classes.append((power + 1e-8).log().T.half().contiguous())
        with atomic_path(path) as partial:
            torch.save(classes, partial)
    return torch.load(path, weights_only=True, mmap=True)


def _smooth_curves(batch: int, knots: int, frame_knots: int = 1, frames: int = 1) -> Tensor:
    """Random curves of roughly unit size, (batch, bins, frames)."""
    coarse = torch.randn(batch, 1, knots, frame_knots)
    return F.interpolate(coarse, (MEL_BINS, frames), mode="bilinear", align_corners=True)[:, 0]


def augment(power: Tensor) -> Tensor:
    """Rooms, noise, a second talker and equalisers, applied to mel power of shape (batch, bins, frames)."""
    batch, _, frames = power.shape

    def sometimes(chance: float, low_db: float, high_db: float) -> Tensor:
        level_db = torch.empty(batch, 1, 1).uniform_(low_db, high_db)
        return (torch.rand(batch, 1, 1) < chance) * 10 ** (level_db / 10)

    # A room's tail decays by 60 dB in 0.15 to 0.7 s, and fluctuates like noise.
    fluctuation = (0.5 * torch.randn_like(power)).exp()
    lag = torch.arange(frames) - torch.arange(frames)[:, None]
    decay = 13.8 / torch.empty(batch, 1, 1).uniform_(15, 70)
    tail = power @ ((lag > 0) * decay * (-decay * lag.clamp(0, 60)).exp() * (lag < 60))
    power = power + sometimes(0.25, -18, -3) * tail * fluctuation

    level = power.mean((1, 2), keepdim=True)
    noise = (1.5 * _smooth_curves(batch, 6) - torch.linspace(0, 4, MEL_BINS)[:, None]).exp() * fluctuation
    for other, gain in ((noise, sometimes(0.6, -40, -10)), (power.roll(1, 0), sometimes(0.1, -25, -13))):
        power = power + gain * level * other / other.mean((1, 2), keepdim=True)

    # Mean normalisation removes most of a fixed equaliser, so one that drifts is added to it.
    drift = _smooth_curves(batch, 12, frames // 12, frames) * sometimes(0.5, -8, -2)
    return power * (_smooth_curves(batch, 8) + drift).exp()


def augment_lightly(power: Tensor) -> Tensor:
    """A slight equaliser and faint noise. More would teach an encoder to ignore the recording's colour."""
    noise = power.mean((1, 2), keepdim=True) * 10 ** torch.empty(len(power), 1, 1).uniform_(-6, -2.5)
    return power * (0.4 * _smooth_curves(len(power), 8)).exp() + noise


def train_encoder(name: str, clips: list[Clip], steps: int, folder: Path) -> Path:
    """Train with an additive-margin softmax, and return the path of the weights."""
    recipe, device = RECIPES[name], default_device()
    torch.manual_seed(recipe.seed)
    encoder = CompactEncoder(name, recipe.architecture, recipe.width, recipe.floor, recipe.hears_colour)
    classes = log_mel_by_class(clips, encoder)
    # Most speakers have one clip: drawing them all equally often would only memorise those clips.
    chances = torch.tensor([float(len(frames)) for frames in classes]) ** 0.4
    centres = nn.Embedding(len(classes), EMBEDDING_SIZE)
    nn.init.normal_(centres.weight, std=0.05)
    model = nn.ModuleList([encoder.network, centres]).to(device)
    vary = augment_lightly if recipe.hears_colour else augment

    def losses(step: int) -> dict[str, Tensor]:
        labels = torch.multinomial(chances, BATCH_SIZE, replacement=True)
        crops = []
        for frames in (classes[label] for label in labels.tolist()):
            crops.append(frames[(torch.arange(CROP_FRAMES) + torch.randint(len(frames), ())) % len(frames)])
        power = vary(torch.stack(crops).float().mT.exp()).to(device)
        with mixed_precision(device):
            embeddings = encoder.embed_mel_power(power)
        labels = labels.to(device)
        cosines = F.normalize(embeddings) @ F.normalize(centres.weight).T
        margin = 0.2 * min(1.0, step / 1000) * F.one_hot(labels, len(classes))
        return {"speaker": F.cross_entropy(30 * (cosines - margin), labels)}

    checkpoint = folder / f"{name}.checkpoint"
    train(
        model,
        losses,
        steps=steps,
        learning_rate=4e-3,
        weight_decay=0.1,
        checkpoint=checkpoint,
        seed=recipe.seed,
    )
    weights = folder / f"{name}.safetensors"
    save_weights(weights, encoder.network, encoder.settings)
    return weights


def main() -> None:
    args = argument_parser(__doc__, RECIPES).parse_args()
    clips = librispeech(args.corpus).select("background")
    print(train_encoder(args.name, clips, args.steps or RECIPES[args.name].steps, args.out))


if __name__ == "__main__":
    main()
