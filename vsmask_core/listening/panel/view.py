"""Audio turned into what a browser shows: sound files, pictures and a few lines of text."""

import io
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import soundfile
import torch
from matplotlib.figure import Figure
from torch import Tensor
from torch.nn import functional as F
from torchaudio.transforms import Spectrogram

from vsmask_core.listening.panel.lab import Comparison
from vsmask_core.method.bands import MAX_BOUND_DB, band_shapes
from vsmask_core.method.settings import BLOCK_S, FIT_RATE_HZ
from vsmask_core.study.display import plots

FFT_SAMPLES = 512
# Far under the loudest band, a ratio would show nothing but the rounding to 16 bits.
FLOOR_DB = -70


@dataclass(frozen=True)
class View:
    headline: str
    lines: list[str] = field(default_factory=list)
    #: WAV files by title, and PNG files by description.
    sounds: dict[str, bytes] = field(default_factory=dict)
    pictures: dict[str, bytes] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    threshold: float | None = None
    #: Files by name. Each is sent only when it is asked for.
    downloads: dict[str, bytes] = field(default_factory=dict)
    #: That of a fit's check, or `error`. It colours the text.
    verdict: str = ""


def measured_gains_db(original: Tensor, protected: Tensor) -> Tensor:
    """How much louder each band became, (blocks, bands). It is measured, so any defence has one."""
    power = Spectrogram(FFT_SAMPLES, hop_length=round(BLOCK_S * FIT_RATE_HZ))
    shapes = band_shapes(torch.fft.rfftfreq(FFT_SAMPLES, 1 / FIT_RATE_HZ)).float()
    before, after = shapes @ power(original), shapes @ power(protected)
    floor = before.max() * 10 ** (FLOOR_DB / 10)
    # Noise in a pause is a huge gain, which would leave no colours for the speech.
    return (10 * ((after + floor) / (before + floor)).log10()).clamp(-MAX_BOUND_DB, MAX_BOUND_DB).T


def sounds(versions: Mapping[str, Tensor]) -> dict[str, bytes]:
    """WAV files at one gain, so that quiet stays quiet, and of one length, so that a position fits all."""
    peak = max(1.0, *(float(audio.abs().max()) for audio in versions.values()))
    samples = max(map(len, versions.values()))
    files = {title: io.BytesIO() for title in versions}
    for title, audio in versions.items():
        padded = F.pad(audio / peak, (0, samples - len(audio)))
        soundfile.write(files[title], padded.numpy(), FIT_RATE_HZ, "PCM_16", format="WAV")
    return {title: file.getvalue() for title, file in files.items()}


def _png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=100)
    return file.getvalue()


def pictures(versions: Mapping[str, Tensor]) -> dict[str, bytes]:
    gains_db = measured_gains_db(versions["Original"], versions["Protected"])
    title = "The perturbation, in its three bands"
    return {
        "Spectrograms": _png(plots.spectrograms(versions, columns=len(versions))),
        title: _png(plots.gain_maps({title: gains_db})),
    }


def comparison_view(comparison: Comparison, verifier: str) -> View:
    pesq, stoi = comparison.quality["pesq"], comparison.quality["stoi"]
    quality = f"STOI {stoi:.2f}, " + (
        "no PESQ without its package" if math.isnan(pesq) else f"PESQ {pesq:.2f}"
    )
    return View(
        f"Protected speech: {quality}. {verifier} accepts scores above {comparison.threshold:.2f}.",
        comparison.caveats,
        sounds(comparison.versions),
        pictures(comparison.versions),
        comparison.scores,
        comparison.threshold,
    )
