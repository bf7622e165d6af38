"""Protecting raw PCM, or a WAV file, on its way through a pipe."""

import logging
import sys
from collections.abc import Iterator
from io import BufferedIOBase
from itertools import chain
from typing import BinaryIO, NamedTuple, cast

import numpy as np

from vsmask_core.app.lookout import Lookout
from vsmask_core.app.wav_header import WAV_STARTS, WavHeader, read_wav_header
from vsmask_core.errors import VSMaskError
from vsmask_core.media.decoding import Samples
from vsmask_core.method.profile import Profile
from vsmask_core.method.protector import Protector

READ_BYTES = 1 << 20
# FLAC, Ogg, AIFF, CAF, Matroska, AU, big-endian WAV, Wave64, and MP3 with tags.
OTHER_STARTS = (
    b"fLaC",
    b"OggS",
    b"FORM",
    b"caff",
    b"\x1aE\xdf\xa3",
    b".snd",
    b"RIFX",
    b"riff",
    b"ID3\3",
    b"ID3\4",
)


class Pcm(NamedTuple):
    """A sample format. Where NumPy has no type of its width, a sample is the top bytes of a wider one."""

    dtype: np.dtype
    width_bytes: int

    @property
    def full_scale(self) -> int:
        return 1 << (8 * self.width_bytes - 1) if self.dtype.kind == "i" else 1

    def decoded(self, data: bytes) -> Samples:
        if spare := self.dtype.itemsize - self.width_bytes:
            narrow = np.frombuffer(data, np.uint8).reshape(-1, self.width_bytes)
            values = np.pad(narrow, ((0, 0), (spare, 0))).view(self.dtype) >> 8 * spare
        else:
            values = np.frombuffer(data, self.dtype)
        return values.astype(np.float32) / self.full_scale

    def encoded(self, samples: Samples) -> bytes:
        # The limiter keeps the samples under full scale, so none can wrap around.
        scaled = samples.reshape(-1, 1) * self.full_scale
        values = (scaled.round() if self.dtype.kind == "i" else scaled).astype(self.dtype)
        return values.view(np.uint8)[:, : self.width_bytes].tobytes()


PCM_FORMATS = {
    "s16le": Pcm(np.dtype("<i2"), 2),
    "s24le": Pcm(np.dtype("<i4"), 3),
    "s32le": Pcm(np.dtype("<i4"), 4),
    "f32le": Pcm(np.dtype("<f4"), 4),
    "f64le": Pcm(np.dtype("<f8"), 8),
}


def _arrivals(source: BinaryIO, most_bytes: int = sys.maxsize) -> Iterator[bytes]:
    # Unlike `read`, `read1` returns what has arrived without waiting for more.
    while most_bytes and (arrived := cast(BufferedIOBase, source).read1(min(READ_BYTES, most_bytes))):
        most_bytes -= len(arrived)
        yield arrived


def _wav_audio(source: BinaryIO, header: WavHeader) -> Iterator[bytes]:
    """The bytes of the samples alone. Fewer or more than the header states are an error."""
    read_bytes = 0
    for arrived in _arrivals(source, header.audio_bytes or sys.maxsize):
        read_bytes += len(arrived)
        yield arrived
    if read_bytes < (header.audio_bytes or 0):
        raise VSMaskError("The input ended before the length that its WAV header states. It was cut off.")
    # Tags are read too, or the program that writes them would find its pipe broken.
    if sum(map(len, _arrivals(source, header.trailing_bytes + 1))) > header.trailing_bytes:
        raise VSMaskError(
            "The input goes on after its WAV file ends, and the rest was not written. Send one file."
        )


def _pass_on(
    arrivals: Iterator[bytes], sink: BinaryIO, pcm: Pcm, protector: Protector, lookout: Lookout
) -> None:
    frame_bytes, pending = pcm.width_bytes * protector.channels, b""
    for arrived in arrivals:
        pending += arrived
        whole_bytes = len(pending) - len(pending) % frame_bytes
        samples = pcm.decoded(pending[:whole_bytes]).reshape(-1, protector.channels)
        pending = pending[whole_bytes:]
        sink.write(pcm.encoded(protector.feed(samples)))
        sink.flush()
        lookout.hear(samples)
    if pending:
        raise VSMaskError("The input ended within a sample. It was cut off, or is of another format.")


def protect_pipe(
    source: BinaryIO,
    sink: BinaryIO,
    profile: Profile,
    *,
    rate_hz: int | None = None,
    channels: int | None = None,
    pcm_format: str | None = None,
    seed: int | None = None,
) -> None:
    """Pass interleaved samples on as soon as they arrive, until `source` ends.

    A WAV header is obeyed, and written too. Raw PCM needs `rate_hz` and `channels`; its format is `s16le`
    unless given.
    """
    start, header, advice = source.read(4), None, ""
    if start in WAV_STARTS:
        header = read_wav_header(source)
        given, stated = (rate_hz, channels, pcm_format), (header.rate_hz, header.channels, header.pcm_format)
        if any(option not in (None, fact) for option, fact in zip(given, stated, strict=True)):
            logging.getLogger(__name__).warning(
                "The WAV header overrules the options: --rate %d --channels %d --format %s.", *stated
            )
        (rate_hz, channels, pcm_format), arrivals = stated, _wav_audio(source, header)
    elif start in OTHER_STARTS:
        raise VSMaskError("The input is an audio file, but neither WAV nor raw PCM. Use `vsmask protect`.")
    elif rate_hz is None or channels is None:
        raise VSMaskError(
            "The input has no WAV header, so give both --rate and --channels. "
            "With wrong ones, the speech would sound natural and be unprotected."
        )
    else:
        arrivals = chain([start], _arrivals(source))
        advice = "Nor is your own, if --rate or --channels is wrong."
    protector = Protector(profile, rate_hz, channels, seed, allow_failed=True)
    sink.write(header.packed() if header else b"")
    with Lookout(profile, rate_hz, advice) as lookout:
        _pass_on(arrivals, sink, PCM_FORMATS[pcm_format or "s16le"], protector, lookout)
    sink.write(bytes(((header and header.audio_bytes) or 0) % 2))
    sink.flush()
