"""Writing a recording again with new samples, chunk by chunk."""

import errno
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import soundfile
from av.audio.stream import AudioStream
from av.container import OutputContainer
from av.stream import Stream

from vsmask_core.errors import VSMaskError
from vsmask_core.media.decoding import Recording, Samples
from vsmask_core.media.extras import file_tags, kind, safe_tags
from vsmask_core.media.formats import Format, choose_codec, choose_layout, choose_rate_hz, depth

Transform = Callable[[Samples], Samples]

BIT_RATE_PER_CHANNEL = 96_000
# At these bit rates the encoders' slower searches gain little, and would outlast the protection.
ENCODER_OPTIONS = {
    "aac": {"aac_coder": "fast"},
    "libmp3lame": {"compression_level": "7"},
    "opus": {"compression_level": "5"},
}
MP4_MUXERS = ("mp4", "mov", "3gp")
# AIFF states its size in 32 bits.
MAX_AIFF_BYTES = 1 << 32
VORBIS_TAGS = ("title", "artist", "album", "date", "comment", "genre", "copyright", "license", "tracknumber")
# Vorbis puts the centre second and the subwoofer last, and libsndfile leaves the reordering to its caller.
VORBIS_ORDER = {
    3: [0, 2, 1],
    5: [0, 2, 1, 3, 4],
    6: [0, 2, 1, 4, 5, 3],
    7: [0, 2, 1, 5, 6, 4, 3],
    8: [0, 2, 1, 6, 7, 4, 5, 3],
}
# libvorbis copies its first write to the stack.
VORBIS_PIECE_SAMPLES = 16_384


def _add_track(output: OutputContainer, codec: str, recording: Recording) -> AudioStream:
    encoder = av.Codec("libopus" if codec == "opus" else codec, "w")
    rate_hz = choose_rate_hz(encoder.audio_rates, codec, recording)
    track = output.add_stream(encoder.name, rate_hz, dict(ENCODER_OPTIONS.get(codec, {})))
    assert isinstance(track, AudioStream)
    track.layout = choose_layout(codec, recording)
    if codec in ("flac", "alac"):
        # Given 32-bit integers, both store 24 bits.
        bits, _ = depth(recording) or (16, False)
        track.format = ("s16" if bits <= 16 else "s32") + "p" * (codec == "alac")
    elif codec in ENCODER_OPTIONS:
        track.format = "flt" if codec == "opus" else "fltp"
        same_codec = encoder.id == recording.track.codec_context.codec.id
        own_bit_rate = (recording.track.bit_rate or 0) if same_codec else 0
        track.bit_rate = max(own_bit_rate, recording.channels * min(BIT_RATE_PER_CHANNEL, 4 * rate_hz))
    if codec == "opus" and recording.channels > 2:
        # The default mapping swaps the channels of 5.0.
        track.codec_context.options["mapping_family"] = "1"
    track.metadata.update(safe_tags(recording.track.metadata))
    return track


def _add_copies(output: OutputContainer, format_: Format, recording: Recording) -> dict[int, Stream]:
    """Streams for the pictures and subtitles, by their old index. Any other could hold raw audio."""
    held = {"video": format_.holds_video, "subtitle": format_.holds_video, "cover": format_.holds_cover}
    copies: dict[int, Stream] = {}
    for stream in recording.container.streams:
        if not held.get(kind(stream)):
            continue
        if stream.type == "subtitle" and (
            not stream.codec_context or stream.name not in output.supported_codecs
        ):
            continue
        # PyAV refuses a codec that the format cannot hold, such as H.264 in WebM.
        with suppress(ValueError):
            copy = copies[stream.index] = output.add_stream_from_template(stream, opaque=True)
            copy.disposition = stream.disposition.value  # type: ignore[assignment]
            copy.metadata.update(safe_tags(stream.metadata))
            if format_.muxer in MP4_MUXERS and stream.codec_context.name == "hevc":
                # Apple's players need the `hvc1` of a phone's video, which FFmpeg would turn into `hev1`.
                copy.codec_context.codec_tag = "hvc1" if stream.codec_context.codec_tag == "hvc1" else "hev1"
    return copies


def _write_with_ffmpeg(
    recording: Recording, path: Path, format_: Format, codec: str, transform: Transform
) -> None:
    options = {"wav": {"rf64": "auto"}, "aiff": {"write_id3v2": "1"}}.get(format_.muxer, {})
    if format_.muxer in MP4_MUXERS:
        # The length is stated in this unit, which is a millisecond unless set.
        options = {"movie_timescale": str(recording.rate_hz)}
        if not format_.holds_video:
            # FFmpeg's own M4A muxer is the same but for this brand, and PyAV will not give it a cover.
            options["brand"] = "M4A "
    with av.open(str(path.absolute()), "w", format_.muxer, container_options=options) as output:
        copies = _add_copies(output, format_, recording)
        track = _add_track(output, codec, recording)
        output.metadata.update(safe_tags(file_tags(recording)))
        output.set_chapters(recording.container.chapters())
        has_video = any(kind(copy) == "video" for copy in copies.values())
        position = 0
        for item in recording.read(recording.rate_hz, copies, fill_gaps=has_video):
            if isinstance(item, av.Packet):
                item.stream = copies[item.stream.index]
                output.mux(item)
            elif len(item):
                frame = av.AudioFrame.from_ndarray(transform(item).reshape(1, -1), "flt", track.layout.name)
                frame.rate, frame.time_base = recording.rate_hz, Fraction(1, recording.rate_hz)
                frame.pts = position + has_video * round((recording.start_s or 0) * recording.rate_hz)
                output.mux(track.encode(frame))
                position += len(item)
                if format_.muxer == "aiff" and path.stat().st_size >= MAX_AIFF_BYTES:
                    raise VSMaskError(f"{recording.path} is too long for AIFF's 4 GiB. Write a .wav file.")
        output.mux(track.encode(None))


def _write_vorbis(recording: Recording, path: Path, transform: Transform) -> None:
    """PyAV's wheels have no usable Vorbis encoder, and Opus has no 44.1 kHz."""
    with soundfile.SoundFile(
        path, "w", recording.rate_hz, recording.channels, "VORBIS", format="OGG"
    ) as output:
        for name, value in safe_tags(file_tags(recording)).items():
            name = "tracknumber" if name == "track" else name.lower()
            if name in VORBIS_TAGS and value:
                setattr(output, name, value)
        count = 0
        for chunk in recording.read(recording.rate_hz):
            assert isinstance(chunk, np.ndarray)
            protected = transform(chunk)[:, VORBIS_ORDER.get(recording.channels, slice(None))]
            for start in range(0, len(chunk), VORBIS_PIECE_SAMPLES):
                output.write(protected[start : start + VORBIS_PIECE_SAMPLES])
            count += len(chunk)
    # libsndfile does not report an Ogg page that it failed to write.
    with suppress(soundfile.LibsndfileError):
        if soundfile.info(path).frames == count:
            return
    raise OSError(errno.EIO, "Only a part of it reached the disk")


def rewrite(recording: Recording, path: Path, format_: Format, transform: Transform) -> None:
    """Write `recording` to `path`, passing each chunk of (samples, channels) through `transform`."""
    codec = choose_codec(format_, recording)
    if codec == "vorbis":
        _write_vorbis(recording, path, transform)
    else:
        _write_with_ffmpeg(recording, path, format_, codec, transform)
