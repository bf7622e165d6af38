"""What happens to speech on its way to the public, through FFmpeg's own encoders and filters."""

from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
import torch
from av.audio.stream import AudioStream
from av.filter import Graph
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.media.audio import read_speech
from vsmask_core.media.encoding import mux_audio
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.study.attacks.base import Attack

#: Each codec's encoder, and a container that records its delay so that the decoder can take it out.
CODECS = {"mp3": ("libmp3lame", "mp3"), "opus": ("libopus", "ogg"), "aac": ("aac", "m4a")}
# Silence after the speech, so that no codec's handling of the last frame can cut it short.
TAIL_SAMPLES = 2048
PODCAST_FILTERS = (
    ("highpass", "frequency=80"),
    ("equalizer", "frequency=250:width_type=o:width=1:gain=-3"),
    ("equalizer", "frequency=3500:width_type=o:width=1.5:gain=4"),
    ("acompressor", "threshold=-24dB:ratio=4:attack=5:release=100"),
)
PODCAST_PEAK = 0.7


def _as_frame(speech: Tensor) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(speech.contiguous().numpy()[None], "flt", "mono")
    frame.rate, frame.time_base, frame.pts = FIT_RATE_HZ, Fraction(1, FIT_RATE_HZ), 0
    return frame


def _levelled(speech: Tensor) -> Tensor:
    return PODCAST_PEAK * speech / speech.abs().max().clamp(min=1e-4)


class Codec(Attack):
    """Encode to a file and decode again."""

    def __init__(self, codec: str, bits_per_s: int) -> None:
        self.name, self.bits_per_s = codec, bits_per_s
        self.label = f"{codec.upper()} at {bits_per_s // 1000} kbit/s"
        self.encoder, self.suffix = CODECS[codec]

    def __call__(self, speech: Tensor) -> Tensor:
        with TemporaryDirectory() as folder:
            path = Path(folder) / f"speech.{self.suffix}"
            with av.open(str(path), "w") as output:
                track = output.add_stream(self.encoder, FIT_RATE_HZ)
                assert isinstance(track, AudioStream)
                track.cctx.layout, track.cctx.bit_rate = "mono", self.bits_per_s
                mux_audio(output, track, _as_frame(F.pad(speech, (0, TAIL_SAMPLES))))
                mux_audio(output, track, None)
            return read_speech(path)[: len(speech)]


class Podcast(Attack):
    """An editor's usual chain: equaliser, compressor, AAC."""

    name, label = "podcast", "Podcast editing"

    def __call__(self, speech: Tensor) -> Tensor:
        graph = Graph()
        graph.link_nodes(
            graph.add_abuffer(
                format="flt", sample_rate=FIT_RATE_HZ, layout="mono", time_base=Fraction(1, FIT_RATE_HZ)
            ),
            *(graph.add(name, options) for name, options in PODCAST_FILTERS),
            graph.add("abuffersink"),
        ).configure()
        # Levelling first makes the compressor work as hard on a quiet recording as on a loud one.
        graph.push(_as_frame(_levelled(speech)))
        # None of these filters holds samples back, so one frame in gives one frame out.
        edited = torch.from_numpy(graph.pull().to_ndarray()[0].astype(np.float32))
        return Codec("aac", 48_000)(_levelled(edited))
