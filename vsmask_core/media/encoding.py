"""Writing a recording again with new samples, chunk by chunk."""

import errno
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
import soundfile
from av.audio.stream import AudioStream
from av.container import OutputContainer

from vsmask_core.errors import VSMaskError
from vsmask_core.media.decoding import Recording, Samples, open_container
from vsmask_core.media.extras import file_tags, safe_tags
from vsmask_core.media.formats import MP4_MUXERS, Format, choose_codec, choose_layout, choose_rate_hz, depth
from vsmask_core.media.pictures import Pictures

#: Takes the next (samples, channels).
Write = Callable[[Samples], None]

BIT_RATE_PER_CHANNEL = 96_000
# At these bit rates the encoders' slower searches gain little, and would outlast the protection.
ENCODER_OPTIONS = {
    "aac": {"aac_coder": "fast"},
    "libmp3lame": {"compression_level": "7"},
    "opus": {"compression_level": "5"},
}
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
# libvorbis copies its first write to the stack, and a muxer interleaves only what comes close together.
VORBIS_PIECE_SAMPLES, PIECE_SAMPLES = 16_384, 65_536
# FFmpeg reads these fields of a Broadcast WAV under the first name, and writes them under the second.
BROADCAST_TAGS = {
    "comment": "description",
    "encoded_by": "originator",
    "date": "origination_date",
    "creation_time": "origination_time",
}


def _add_track(output: OutputContainer, codec: str, recording: Recording) -> AudioStream:
    encoder = av.Codec("libopus" if codec == "opus" else codec, "w")
    rate_hz = choose_rate_hz(encoder.audio_rates, codec, recording)
    track = output.add_stream(encoder.name, rate_hz, dict(ENCODER_OPTIONS.get(codec, {})))
    assert isinstance(track, AudioStream)
    track.cctx.layout = choose_layout(codec, recording)
    if codec in ("flac", "alac"):
        # Given 32-bit integers, both store 24 bits.
        bits, _ = depth(recording) or (16, False)
        track.cctx.format = ("s16" if bits <= 16 else "s32") + "p" * (codec == "alac")
    elif codec in ENCODER_OPTIONS:
        track.cctx.format = "flt" if codec == "opus" else "fltp"
        same_codec = encoder.id == recording.track.cctx.codec.id
        own_bit_rate = (recording.track.cctx.bit_rate or 0) if same_codec else 0
        track.cctx.bit_rate = max(own_bit_rate, recording.channels * min(BIT_RATE_PER_CHANNEL, 4 * rate_hz))
    if codec == "opus" and recording.channels > 2:
        # The default mapping swaps the channels of 5.0.
        track.cctx.options["mapping_family"] = "1"
    track.metadata.update(safe_tags(recording.track.metadata))
    return track


def mux_audio(output: OutputContainer, track: AudioStream, frame: av.AudioFrame | None) -> None:
    """Encode `frame` into `output`, or with None, what the encoder still holds."""
    for packet in track.encode(frame):
        if output.format.name == "mp3" and packet.pts == -track.cctx.initial_padding:
            # At 24 kHz and under, the encoder's delay spans two packets. FFmpeg would write only the first
            # one's share into the header, and the sound would then come 529 samples late.
            skip = packet.get_sidedata("skip_samples")
            skip.update(track.cctx.initial_padding.to_bytes(4, "little") + bytes(skip)[4:])
            packet.set_sidedata(skip)
        output.mux(packet)


def _muxer_options(recording: Recording, format_: Format) -> dict[str, str]:
    if format_.muxer in MP4_MUXERS:
        # The length is stated in this unit, which is a millisecond unless set. FFmpeg's own M4A muxer is the
        # same but for the brand, and PyAV will not give it a cover.
        return {"movie_timescale": str(recording.rate_hz)} | (
            {} if format_.holds_video else {"brand": "M4A "}
        )
    if format_.muxer == "wav":
        return {"rf64": "auto", "write_bext": str(int("time_reference" in file_tags(recording)))}
    return {"write_id3v2": "1"} if format_.muxer == "aiff" else {}


@contextmanager
def _ffmpeg_writer(recording: Recording, path: Path, format_: Format, codec: str) -> Iterator[Write]:
    options, tags, rate_hz = (
        _muxer_options(recording, format_),
        safe_tags(file_tags(recording)),
        recording.rate_hz,
    )
    if options.get("write_bext") == "1":
        tags |= {written: tags[read] for read, written in BROADCAST_TAGS.items() if read in tags}
    with ExitStack() as stack:
        output = stack.enter_context(
            av.open(str(path.absolute()), "w", format_.muxer, container_options=options)
        )
        source = recording.container
        if source.streams.video or source.streams.subtitles:
            # Pictures are read at a pace of their own, so that none pile up while the sound is worked on.
            source = stack.enter_context(open_container(recording.path))
        pictures = Pictures(source, output, format_)
        recording.timeline.in_step = pictures.has_video
        track = _add_track(output, codec, recording)
        output.metadata.update(tags)
        output.set_chapters([c | {"metadata": safe_tags(c["metadata"])} for c in source.chapters()])  # type: ignore[misc]
        position = 0

        def write(samples: Samples) -> None:
            nonlocal position
            offset = pictures.has_video * round(recording.timeline.start_s * rate_hz)
            for start in range(0, len(samples), PIECE_SAMPLES):
                piece = samples[start : start + PIECE_SAMPLES]
                frame = av.AudioFrame.from_ndarray(piece.reshape(1, -1), "flt", track.cctx.layout.name)
                frame.rate, frame.time_base, frame.pts = rate_hz, Fraction(1, rate_hz), offset + position
                position += len(piece)
                pictures.write_until((offset + position) / rate_hz)
                mux_audio(output, track, frame)
            if format_.muxer == "aiff" and path.stat().st_size >= MAX_AIFF_BYTES:
                raise VSMaskError(f"{recording.path} is too long for AIFF's 4 GiB. Write a .wav file.")

        yield write
        pictures.write_until()
        mux_audio(output, track, None)


@contextmanager
def _vorbis_writer(recording: Recording, path: Path) -> Iterator[Write]:
    """PyAV's wheels have no usable Vorbis encoder, and Opus has no 44.1 kHz."""
    # soundfile would encode a name strictly, which fails for one that is not UTF-8.
    name, count = str(path) if sys.platform == "win32" else os.fsencode(path), 0

    def write(samples: Samples) -> None:
        nonlocal count
        ordered = samples[:, VORBIS_ORDER.get(recording.channels, slice(None))]
        for start in range(0, len(samples), VORBIS_PIECE_SAMPLES):
            output.write(ordered[start : start + VORBIS_PIECE_SAMPLES])
        count += len(samples)

    with suppress(soundfile.LibsndfileError):
        with soundfile.SoundFile(
            name, "w", recording.rate_hz, recording.channels, "VORBIS", format="OGG"
        ) as output:
            for tag, value in safe_tags(file_tags(recording)).items():
                tag = "tracknumber" if tag == "track" else tag.lower()
                if tag in VORBIS_TAGS and value:
                    setattr(output, tag, value)
            yield write
        # libsndfile does not report every Ogg page that it failed to write.
        if soundfile.info(name).frames == count:
            return
    raise OSError(errno.EIO, "Only a part of it reached the disk")


def open_writer(recording: Recording, path: Path, format_: Format) -> AbstractContextManager[Write]:
    """A file like `recording` at `path`, for new samples. Open it before reading `recording`."""
    codec = choose_codec(format_, recording)
    return (
        _vorbis_writer(recording, path)
        if codec == "vorbis"
        else _ffmpeg_writer(recording, path, format_, codec)
    )
