"""Following a track from its first packet to its last, so that no time goes missing unsaid.

FFmpeg plays on over gaps, damage and a missing end. Here each of them becomes silence, a note or a refusal.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import InputContainer

from vsmask_core.errors import VSMaskError
from vsmask_core.media.truncation import CHUNKED, bytes_at, missing_seconds, unread_bytes

#: Timestamps are rounded, and a browser's jitter. FFmpeg's own resampler lets as much pass.
TOLERANCE_S = 0.1
#: Anything longer is a damaged timestamp, which would fill the disk with silence.
MAX_GAP_S = 6 * 3600
#: A click or two, as a stream's recording has where it starts. More is damage.
MAX_UNDECODABLE_S = 0.25
#: These hold no timestamps: FFmpeg counts their packets, whatever is in them.
UNTIMED = ("aac", "mp3")
#: These skip damage without a word. Between two sound packets they have no more than a header of this size.
RESYNCING, MAX_HEADER_BYTES = ("matroska", "ogg"), 512
#: What lies between two files that were joined end to end. An ID3v2 tag's size has seven bits to a byte.
TAGS = re.compile(rb"(?s)(?:TAG.{125})?ID3[\2-\4]..([\0-\x7f]{4})|TAG|APETAGEX|LYRICSBEGIN")
NOTES = {
    "gap": "{:.1f} s of gaps in its timestamps became silence",
    "undecodable": "{:.2f} s that cannot be decoded became silence",
    "overlap": "{:.1f} s that overlap by their timestamps were left out, to keep in step with the picture",
    "changed": "{:.1f} s have another rate or other channels, and were converted to match the rest",
    "missing": "it ends {:.1f} s sooner than its header says",
    "unread": "{:,.0f} bytes lie outside its audio, and were left out. It is damaged, or two files joined",
}


def damaged(path: Path) -> VSMaskError:
    return VSMaskError(f"{path} is cut short or damaged. Copy or export it again.")


class Timeline:
    def __init__(self, path: Path, container: InputContainer, track: AudioStream) -> None:
        self.path, self.container, self.track = path, container, track
        self.format = container.format.name.split(",")[0]
        self.codec = track.cctx.codec.canonical_name
        #: Set before reading to drop sound that runs ahead of its timestamps, as a picture beside it needs.
        self.in_step = False
        #: When the first sample plays. Known once a frame has come.
        self.start_s = 0.0
        self._amounts: dict[str, float] = defaultdict(float)
        self._skipped_bytes = self._tag_bytes = 0
        self._track_end_s = 0.0
        # FFmpeg takes a big-endian WAV for a little-endian one.
        self._swapped = self.format == "wav" and self.codec.endswith("le") and bytes_at(path, 0, 4) == b"RIFX"

    @property
    def notes(self) -> list[str]:
        """Where what was read differs from the file."""
        return [f"{NOTES[name].format(amount)}." for name, amount in self._amounts.items()]

    @property
    def exact_duration_s(self) -> Fraction:
        """The length without the last frame's padding, where the file states it and FFmpeg ignores it."""
        is_stated = (self.format, self.codec) in (("mov", "aac"), ("ogg", "vorbis"))
        return Fraction(is_stated * (self.track.duration or 0)) * (self.track.time_base or 0)

    def frames(self) -> Iterator[av.AudioFrame | Fraction]:
        """The track's frames, and between them the seconds of silence that keep each in its place."""
        shape, clock_s = (self.track.cctx.rate, self.track.cctx.channels), None
        for item in self._decoded():
            if isinstance(item, Fraction):
                clock_s = None if clock_s is None else clock_s + item
                yield item
                continue
            if clock_s is None:
                clock_s = self.start_s = item.time or 0.0
            length_s = item.samples / item.rate
            late_s = 0.0 if item.time is None or self.format in UNTIMED else item.time - clock_s
            if late_s > MAX_GAP_S or (late_s > TOLERANCE_S and self.format == "flac"):
                raise damaged(self.path)
            if self.in_step and -1 < late_s < -TOLERANCE_S:
                self._amounts["overlap"] += length_s
                continue
            if late_s > TOLERANCE_S:
                self._amounts["gap"] += late_s
                yield Fraction(late_s)
            # After a jump back, as between joined recordings, the clock starts anew.
            clock_s += length_s + late_s * (abs(late_s) > TOLERANCE_S)
            if (item.rate, item.layout.nb_channels) != shape:
                self._amounts["changed"] += length_s
            yield item
        # Time that Ogg lost just before its last page shows only in the last packet's duration.
        lost_time = "gap" in self._amounts or self._track_end_s - (clock_s or 0) > TOLERANCE_S
        if lost_time and self.format in RESYNCING and self._skipped_bytes > MAX_HEADER_BYTES:
            raise damaged(self.path)

    def _decoded(self) -> Iterator[av.AudioFrame | Fraction]:
        for packet in self._packets():
            if self._is_tag(packet):
                continue
            length_s = Fraction(packet.duration or 0) * (packet.time_base or 0)
            # The decoder would pass over zeros where frames should be.
            if self.format not in UNTIMED or not packet.size or any(memoryview(packet)[:MAX_HEADER_BYTES]):
                try:
                    yield from self.track.decode(self._mended(packet))
                    continue
                except av.FFmpegError:
                    # A telephone sends a byte or six for each frame of a pause, which FFmpeg cannot decode.
                    if self.codec.startswith("amr") and packet.size <= 6:
                        yield length_s
                        continue
            if self.format in UNTIMED and self.track.cctx.bit_rate:
                # Such a packet holds all that the parser passed in search of a frame.
                # At the end of the file that may be mere padding.
                if (packet.pos or 0) + packet.size >= self.path.stat().st_size - MAX_HEADER_BYTES:
                    self._amounts["unread"] += packet.size
                    continue
                length_s = max(length_s, Fraction(8 * packet.size, self.track.cctx.bit_rate))
            self._amounts["undecodable"] += float(length_s)
            if not length_s or self._amounts["undecodable"] > MAX_UNDECODABLE_S:
                raise damaged(self.path)
            yield length_s

    def _is_tag(self, packet: av.Packet) -> bool:
        """Whether the packet is part of a tag amid the frames. One with a cover takes many packets."""
        if self.format not in UNTIMED or not packet.size:
            return False
        if self._tag_bytes <= 0 and (tag := TAGS.match(memoryview(packet))):
            self._tag_bytes = tag.end() + sum(byte << 7 * at for at, byte in enumerate((tag[1] or b"")[::-1]))
        is_tag = self._tag_bytes > 0
        self._tag_bytes -= packet.size
        return is_tag

    def _mended(self, packet: av.Packet) -> av.Packet:
        if self._swapped and packet.size:
            width = int(re.sub(r"\D", "", self.codec)) // 8
            samples = np.frombuffer(bytes(packet)[: packet.size // width * width], np.uint8).reshape(
                -1, width
            )
            return av.Packet(samples[:, ::-1].tobytes())
        if (self.format, self.codec) == ("ogg", "vorbis") and packet.has_sidedata("skip_samples"):
            # FFmpeg miscounts the padding if all audio lies in one Ogg page. A bare packet decodes whole.
            return av.Packet(bytes(packet))
        return packet

    def _packets(self) -> Iterator[av.Packet]:
        end_s, first_byte, last_byte, payload, overhead = 0.0, 0, 0, 0, None
        for packet in self.container.demux():
            if packet.pts is not None:
                until_s = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
                end_s = max(end_s, until_s)
                if packet.stream is self.track:
                    self._track_end_s = until_s
            if packet.size and (position := packet.pos) is not None:
                if overhead is None:
                    first_byte = overhead = position
                self._skipped_bytes = max(self._skipped_bytes, position - payload - overhead)
                overhead = max(overhead, position - payload)
                last_byte = max(last_byte, position + packet.size)
            payload += packet.size
            if packet.stream is self.track:
                # A WAV file's last packet is flagged if the header promises a byte more, as a pipe's does.
                if packet.is_corrupt and self.format not in (*CHUNKED, "caf"):
                    raise damaged(self.path)
                yield packet
        self._check_end(end_s, range(first_byte, last_byte))

    def _check_end(self, end_s: float, packets: range) -> None:
        missing_s = missing_seconds(self.path, self.container, end_s, packets)
        # A little may be a rounded header, or a last picture of unknown length.
        if missing_s > TOLERANCE_S + 0.01 * end_s:
            raise damaged(self.path)
        if missing_s > TOLERANCE_S:
            self._amounts["missing"] = missing_s
        if unread := unread_bytes(self.path, self.format, packets.stop):
            self._amounts["unread"] = unread
