"""The header of a WAV file in a pipe, where nothing can be read twice and the length may be unknown.

libsndfile cannot write a WAV to a pipe, and Python's `wave` reads no floats.
"""

import struct
from dataclasses import dataclass
from typing import BinaryIO

from vsmask_core.errors import VSMaskError

WAV_STARTS = (b"RIFF", b"RF64")
_EXTENSIBLE = 0xFFFE
#: The raw format's name, by WAV's format tag and bits per sample.
_PCM_NAMES = {(1, 16): "s16le", (1, 24): "s24le", (1, 32): "s32le", (3, 32): "f32le", (3, 64): "f64le"}
# A program that does not know the length yet writes 0, or something near 2 or 4 GiB.
_KNOWN_BYTES = range(1, 0x7FFF0000)
_UNKNOWN_BYTES = 0xFFFFFFFF
_MAX_HEADER_BYTES = 1 << 26
_DAMAGED = "The input starts like a WAV file, but its header is damaged. Export it again."


@dataclass(frozen=True)
class WavHeader:
    rate_hz: int
    channels: int
    pcm_format: str
    #: The `fmt ` chunk's content, which also says which loudspeaker each channel is for.
    layout: bytes
    #: None where the audio lasts until the pipe ends.
    audio_bytes: int | None
    #: The tags that the header announces behind the audio.
    trailing_bytes: int

    def packed(self) -> bytes:
        """The same header without tags. Audio of an odd length must be followed by one byte."""
        body = b"WAVEfmt " + struct.pack("<I", len(self.layout)) + self.layout + b"data"
        audio = self.audio_bytes or _UNKNOWN_BYTES
        whole = min(len(body) + 4 + audio + audio % 2, _UNKNOWN_BYTES)
        return b"RIFF" + struct.pack("<I", whole) + body + struct.pack("<I", audio)


def read_wav_header(source: BinaryIO) -> WavHeader:
    """Read from just after one of `WAV_STARTS` up to the first sample."""
    try:
        whole_bytes, kind = struct.unpack("<I4s", source.read(8))
        layout, read_bytes = b"", 4
        while True:
            name, size = struct.unpack("<4sI", source.read(8))
            read_bytes += 8
            if name == b"data":
                break
            read_bytes += size + size % 2
            if kind != b"WAVE" or read_bytes > _MAX_HEADER_BYTES:
                raise VSMaskError(_DAMAGED)
            content = source.read(size + size % 2)
            layout = content if name == b"fmt " else layout
        tag, channels, rate_hz, _, frame_bytes, bits = struct.unpack_from("<HHIIHH", layout)
        if tag == _EXTENSIBLE:
            (tag,) = struct.unpack_from("<H", layout, 24)
    except struct.error as error:
        raise VSMaskError(_DAMAGED) from error
    if (tag, bits) not in _PCM_NAMES or frame_bytes != channels * bits // 8:
        raise VSMaskError(
            "The input is a WAV file, but not one of floats or of PCM with 16, 24 or 32 bits. "
            "Convert it, or use `vsmask protect`."
        )
    audio_bytes = size if size in _KNOWN_BYTES else None
    trailing_bytes = max(size % 2, whole_bytes - read_bytes - size)
    return WavHeader(rate_hz, channels, _PCM_NAMES[tag, bits], layout, audio_bytes, trailing_bytes)
