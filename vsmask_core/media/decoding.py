"""Decoding a recording chunk by chunk, in constant memory."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from vsmask_core.errors import VSMaskError
from vsmask_core.media.truncation import is_cut

Samples = NDArray[np.float32]

# FFmpeg goes by content, not by name, and would follow a playlist to other files. These hold their own audio.
DEMUXERS = "aac,aiff,amr,asf,avi,caf,flac,matroska,mov,mp3,ogg,w64,wav"
# WAV is otherwise read a thousand samples at a time, and each packet costs several calls.
OPTIONS = {"format_whitelist": DEMUXERS, "max_size": str(1 << 15)}
# A chunk is long enough to keep Python's overhead small, and short enough for a muxer to interleave video.
CHUNK_S = 4
MAX_CHUNK_SAMPLES = 1 << 20
MAX_PADDING_SAMPLES = 4096


class Recording:
    """The main audio track of an open file."""

    def __init__(self, path: Path, container: InputContainer) -> None:
        self.path = path
        self.container = container
        tracks = [track for track in container.streams.audio if track.codec_context and track.channels]
        if not tracks:
            raise VSMaskError(f"{path} has no audio track that can be decoded. Export it as WAV or FLAC.")
        self.track = max(tracks, key=lambda track: av.stream.Disposition.default in track.disposition)
        self._packing = (container.format.name.split(",")[0], self.track.codec_context.codec.canonical_name)
        self.rate_hz: int = self.track.rate
        self.channels: int = self.track.channels
        #: From the header, so only an estimate. A browser's recording has none.
        self.duration_s = container.duration / av.time_base if container.duration else None
        #: When the first sample plays. Known once `read` has yielded samples.
        self.start_s: float | None = None

    def read(
        self, rate_hz: int, copied: Collection[int] = (), *, fill_gaps: bool = False
    ) -> Iterator[Samples | av.Packet]:
        """Yield chunks of (samples, channels), and between them the packets of the streams in `copied`.

        `fill_gaps` turns jumps in the timestamps into silence, which keeps the sound in step with a picture.
        """
        resampler = av.AudioResampler(
            "flt",
            self.track.layout,
            rate_hz,
            frame_size=min(CHUNK_S * rate_hz, MAX_CHUNK_SAMPLES // self.channels),
            options={"async": "1"} if fill_gaps else None,
        )
        damaged = f"{self.path} is cut short or damaged. Copy or export it again."
        held = np.empty((0, self.channels), np.float32)
        count = 0
        end_s = 0.0

        def chunks(frame: av.AudioFrame | None) -> Iterator[Samples]:
            # The newest samples are held back, because the file's last ones may turn out to be padding.
            nonlocal held, count
            for converted in resampler.resample(frame):
                samples = np.asarray(converted.to_ndarray(), np.float32).reshape(-1, self.channels)
                if not np.isfinite(samples).all():
                    raise VSMaskError(f"{self.path} holds NaN or infinite samples. Export it again.")
                count += len(samples)
                joined = np.concatenate([held, samples])
                held = joined[-MAX_PADDING_SAMPLES:]
                yield joined[:-MAX_PADDING_SAMPLES]

        try:
            for packet in self.container.demux():
                if packet.pts is not None:
                    end_s = max(end_s, (packet.pts + (packet.duration or 0)) * float(packet.time_base))
                if packet.stream is self.track:
                    # The last packet of a WAV file that was written to a pipe is flagged, yet whole.
                    if packet.is_corrupt and self.container.format.name != "wav":
                        raise VSMaskError(damaged)
                    for frame in self._decode(packet):
                        if self.start_s is None:
                            self.start_s = frame.time or 0.0
                        yield from chunks(frame)
                elif packet.size and packet.stream.index in copied:
                    yield packet
            yield from chunks(None)
        except av.FFmpegError as error:
            raise VSMaskError(damaged) from error
        except ValueError as error:
            raise VSMaskError(f"{self.path} changes its rate or channels midway. Export it again.") from error
        if is_cut(self.path, self.container, end_s):
            raise VSMaskError(damaged)
        if not count:
            raise VSMaskError(f"{self.path} holds no samples. Record or export it again.")
        yield held[: len(held) - self._padding_samples(count, rate_hz)]

    def _decode(self, packet: av.Packet) -> list[av.AudioFrame]:
        if self._packing == ("ogg", "vorbis") and packet.has_sidedata("skip_samples"):
            # FFmpeg miscounts the padding if all audio lies in one Ogg page. A bare packet decodes whole.
            packet = av.Packet(bytes(packet))
        return self.track.decode(packet)

    def _padding_samples(self, count: int, rate_hz: int) -> int:
        """A lossy codec fills up its last frame. These files state the true length, so the rest can go."""
        if self._packing not in (("mov", "aac"), ("ogg", "vorbis")):
            return 0
        excess = count - round((self.track.duration or 0) * (self.track.time_base or 0) * rate_hz)
        return excess if 0 < excess < min(count, MAX_PADDING_SAMPLES) else 0


@contextmanager
def open_recording(path: Path) -> Iterator[Recording]:
    if not path.is_file():
        raise VSMaskError(f"There is no file at {path}. Check the path.")
    if not path.stat().st_size:
        raise VSMaskError(f"{path} is empty. Record or copy it again.")
    try:
        # An absolute path, because FFmpeg takes the start of `10:30.wav` for a protocol.
        container = av.open(str(path.absolute()), container_options=OPTIONS, metadata_errors="replace")
    except PermissionError:
        raise
    except av.FFmpegError as error:
        raise VSMaskError(
            f"{path} is not audio, or is cut short. Copy it again, or export it as WAV."
        ) from error
    with container:
        yield Recording(path, container)
