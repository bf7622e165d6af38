"""The formats that can be written, and how a recording is best stored in each."""

import re
from dataclasses import dataclass
from pathlib import Path

from vsmask_core.errors import VSMaskError
from vsmask_core.media.decoding import Recording


@dataclass(frozen=True)
class Format:
    muxer: str
    #: An FFmpeg encoder, `vorbis`, or `pcm_le` and `pcm_be` for PCM of the recording's depth.
    codec: str
    #: Codecs that the format holds too. A recording that has one keeps it.
    kept_codecs: tuple[str, ...] = ()
    holds_video: bool = False
    holds_cover: bool = False


FORMATS = {
    suffix: format_
    for suffixes, format_ in {
        ".wav": Format("wav", "pcm_le", ("pcm_alaw", "pcm_mulaw")),
        ".aif .aifc .aiff": Format("aiff", "pcm_be", holds_cover=True),
        ".caf": Format("caf", "pcm_be"),
        ".flac": Format("flac", "flac", holds_cover=True),
        ".mp3": Format("mp3", "libmp3lame", holds_cover=True),
        ".aac": Format("adts", "aac"),
        ".m4a .m4b": Format("mp4", "aac", ("alac",), holds_cover=True),
        ".mp4 .m4v": Format("mp4", "aac", ("alac", "flac"), holds_video=True, holds_cover=True),
        ".mov": Format(
            "mov",
            "aac",
            ("alac", "pcm_s16le", "pcm_s16be", "pcm_s24le", "pcm_s24be", "pcm_f32le"),
            holds_video=True,
        ),
        ".3gp": Format("3gp", "aac", holds_video=True),
        ".ogg .oga": Format("ogg", "vorbis", ("opus", "flac")),
        ".opus": Format("ogg", "opus"),
        ".weba": Format("webm", "opus"),
        ".webm": Format("webm", "opus", holds_video=True),
        ".mka": Format("matroska", "flac", ("opus",)),
        ".mkv": Format("matroska", "flac", ("opus",), holds_video=True),
    }.items()
    for suffix in suffixes.split()
}

MP4_MUXERS = ("mp4", "mov", "3gp")
LOSSY_CODECS = ("aac", "libmp3lame", "opus", "vorbis")
MAX_CHANNELS = {"libmp3lame": 2, "aac": 8, "alac": 8, "flac": 8, "opus": 8}
# By number of channels: the only layouts that Opus takes, and the usual ones elsewhere.
USUAL_LAYOUTS = ("mono", "stereo", "3.0", "quad", "5.0", "5.1", "6.1", "7.1")


def format_of(path: Path) -> Format:
    if path.suffix.lower() not in FORMATS:
        raise VSMaskError(
            f"{path} names no format that can be written. End it in one of {' '.join(FORMATS)}."
        )
    return FORMATS[path.suffix.lower()]


def depth(recording: Recording) -> tuple[int, bool] | None:
    """Bits per sample, and whether they are floats. A lossy codec has no depth."""
    codec = recording.track.cctx
    header = codec.extradata or b""
    if pcm := re.match(r"pcm_([suf])(\d+)", codec.name):
        return int(pcm[2]), pcm[1] == "f"
    # PyAV reports only the decoded integers' width, so these come from STREAMINFO and ALACSpecificConfig.
    if codec.name == "flac":
        return (int.from_bytes(header[12:14]) >> 4 & 31) + 1, False
    if codec.name == "alac":
        return header[17], False
    return None


def choose_codec(format_: Format, recording: Recording) -> str:
    codec = recording.track.cctx.codec.canonical_name
    if codec not in format_.kept_codecs:
        codec = format_.codec
    if recording.channels > MAX_CHANNELS.get(codec, recording.channels):
        raise VSMaskError(
            f"{recording.path} has {recording.channels} channels, and this output format holds "
            f"{MAX_CHANNELS[codec]}. Write a .wav file."
        )
    if codec not in ("pcm_le", "pcm_be"):
        return codec
    bits, floats = depth(recording) or (16, False)
    if bits <= 8:
        return "pcm_u8" if codec == "pcm_le" else "pcm_s8"
    return f"pcm_{'f' if floats else 's'}{-(-bits // 8) * 8}{codec[-2:]}"


def choose_layout(codec: str, recording: Recording) -> str:
    layout = recording.layout
    labelled = not layout.endswith("channels")
    if recording.channels > 2 and codec != "opus" and (labelled or codec.startswith("pcm")):
        return layout
    return USUAL_LAYOUTS[recording.channels - 1]


def choose_rate_hz(supported_hz: list[int] | None, codec: str, recording: Recording) -> int:
    """The recording's rate, or else the next one up that the codec has."""
    rate_hz = recording.rate_hz
    if codec == recording.track.cctx.codec.canonical_name == "opus":
        # Opus always decodes at 48 kHz. Its header has the rate that went in (RFC 7845, section 5.1).
        rate_hz = int.from_bytes((recording.track.cctx.extradata or b"")[12:16], "little") or rate_hz
    supported_hz = supported_hz or [rate_hz]
    return min((rate for rate in supported_hz if rate >= rate_hz), default=max(supported_hz))
