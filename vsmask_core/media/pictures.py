"""Carrying video, covers and subtitles over to the new file. Any other stream could hold raw audio."""

import math
from collections.abc import Iterator
from contextlib import suppress

import av
from av.container import InputContainer, OutputContainer
from av.stream import Stream
from av.video.stream import VideoStream

from vsmask_core.media.extras import hides_frames, kind, safe_tags
from vsmask_core.media.formats import MP4_MUXERS, Format

#: Only an ID3 tag holds a cover of any other kind.
COVER_CODECS = ("mjpeg", "png")


def _fits(stream: Stream, output: OutputContainer, format_: Format) -> bool:
    if not stream.cctx:
        return False
    if kind(stream) == "cover":
        is_known = stream.name in COVER_CODECS or format_.muxer in ("aiff", "mp3")
        return (
            format_.holds_cover and is_known and isinstance(stream, VideoStream) and bool(stream.cctx.width)
        )
    return format_.holds_video and (
        stream.type == "video" or (stream.type == "subtitle" and stream.name in output.supported_codecs)
    )


def _add_encoder(output: OutputContainer, stream: VideoStream, format_: Format) -> VideoStream:
    codec = "libvpx-vp9" if format_.muxer == "webm" else "libx264"
    copy = output.add_stream(codec, stream.guessed_rate, {"crf": "18"})
    assert isinstance(copy, VideoStream)
    for name in ("width", "height", "pix_fmt", "color_range", "color_primaries", "color_trc", "colorspace"):
        setattr(copy.cctx, name, getattr(stream.cctx, name))
    copy.cctx.time_base = stream.time_base  # type: ignore[assignment]
    with av.open(stream.container.name) as again:
        copy.set_display_rotation(next(again.decode(again.streams[stream.index])).rotation)  # type: ignore[union-attr]
    return copy


class Pictures:
    """Adds to `output` the streams of `source` that it can hold, and fills them as the sound goes on."""

    def __init__(self, source: InputContainer, output: OutputContainer, format_: Format) -> None:
        self.output = output
        self.copies: dict[Stream, Stream] = {}
        self.encoders: dict[Stream, VideoStream] = {}
        for stream in source.streams:
            if not _fits(stream, output, format_):
                continue
            if isinstance(stream, VideoStream) and hides_frames(stream) and format_.muxer not in MP4_MUXERS:
                self.copies[stream] = self.encoders[stream] = _add_encoder(output, stream, format_)
                continue
            # PyAV refuses a codec that the format cannot hold, such as H.264 in WebM.
            with suppress(ValueError):
                copy = self.copies[stream] = output.add_stream_from_template(stream, opaque=True)
                copy.disposition = stream.disposition.value  # type: ignore[assignment]
                copy.metadata.update(safe_tags(stream.metadata))
                if format_.muxer in MP4_MUXERS and stream.cctx and copy.cctx and stream.name == "hevc":
                    # Apple's players need the `hvc1` of a phone's video, which FFmpeg would turn into `hev1`.
                    is_hvc1 = stream.cctx.codec_tag == "hvc1"
                    copy.cctx.codec_tag = "hvc1" if is_hvc1 else "hev1"
        self.has_video = any(kind(stream) == "video" for stream in self.copies)
        self.packets: Iterator[av.Packet] = source.demux(list(self.copies)) if self.copies else iter(())

    def write_until(self, time_s: float = math.inf) -> None:
        for packet in self.packets:
            reached = packet.pts is not None and packet.pts * packet.time_base >= time_s
            assert packet.stream
            if encoder := self.encoders.get(packet.stream):
                for frame in packet.decode():
                    self.output.mux(encoder.encode(frame))  # type: ignore[arg-type]
                if not packet.size:
                    self.output.mux(encoder.encode(None))
            elif packet.size:
                packet.stream = self.copies[packet.stream]
                self.output.mux(packet)
            if reached:
                return
