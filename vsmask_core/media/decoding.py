"""Decoding a recording chunk by chunk, in constant memory."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain, groupby
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from vsmask_core.errors import VSMaskError
from vsmask_core.media.timeline import Timeline, damaged
from vsmask_core.media.truncation import bytes_at

Samples = NDArray[np.float32]

# FFmpeg goes by content, not by name, and would follow a playlist to other files. These hold their own audio.
DEMUXERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,mxf,nistsphere,ogg,tta,"
    "w64,wav,wv"
)
# WAV is otherwise read a thousand samples at a time, and each packet costs several calls. And 32 packets are
# searched for surround sound that poses as PCM, which takes longer than protecting them.
WAV_OPTIONS = {"max_size": str(1 << 15), "max_probe_packets": "1"}
CHUNK_SAMPLES = 1 << 16
MAX_PADDING_SAMPLES = 4096


def _rechunked(parts: Iterable[Samples], length: int) -> Iterator[Samples]:
    held: list[Samples] = []
    count = 0
    for part in parts:
        while count + len(part) >= length:
            chunk, part = np.concatenate([*held, part[: length - count]]), part[length - count :]
            held, count = [], 0
            yield chunk
        held.append(part)
        count += len(part)
    if count:
        yield np.concatenate(held)


def _shape(item: av.AudioFrame | Fraction) -> tuple[int, str, str] | None:
    return (item.rate, item.layout.name, item.format.name) if isinstance(item, av.AudioFrame) else None


class Recording:
    """The main audio track of an open file."""

    def __init__(self, path: Path, container: InputContainer) -> None:
        self.path = path
        self.container = container
        tracks = [track for track in container.streams.audio if track.cctx and track.cctx.channels]
        if not tracks:
            raise VSMaskError(f"{path} has no audio track that can be decoded. Export it as WAV or FLAC.")
        self.track = max(tracks, key=lambda track: av.stream.Disposition.default in track.disposition)
        # The track's own values follow the decoder, which changes them if the file does.
        self.rate_hz: int = self.track.cctx.rate
        self.channels: int = self.track.cctx.channels
        self.layout: str = self.track.cctx.layout.name
        #: From the header, so only an estimate. A browser's recording has none.
        self.duration_s = container.duration / av.time_base if container.duration else None
        self.timeline = Timeline(path, container, self.track)

    def read(self, rate_hz: int, chunk_samples: int = CHUNK_SAMPLES) -> Iterator[Samples]:
        """Yield chunks of (`chunk_samples`, channels). The last may be shorter."""
        return _rechunked(self._unpadded(rate_hz), chunk_samples)

    def _converted(self, rate_hz: int) -> Iterator[Samples]:
        for shape, run in groupby(self.timeline.frames(), _shape):
            if shape is None:
                silence = round(sum(run) * rate_hz)  # type: ignore[arg-type]
                yield np.broadcast_to(np.float32(0), (silence, self.channels))
                continue
            # Long frames out, because each one costs several calls.
            resampler = av.AudioResampler("flt", self.layout, rate_hz, frame_size=CHUNK_SAMPLES // 2)
            for frame in chain(run, [None]):
                for converted in resampler.resample(frame):  # type: ignore[arg-type]
                    samples = np.asarray(converted.to_ndarray(), np.float32).reshape(-1, self.channels)
                    if not np.isfinite(samples).all():
                        raise VSMaskError(f"{self.path} holds NaN or infinite samples. Export it again.")
                    yield samples

    def _unpadded(self, rate_hz: int) -> Iterator[Samples]:
        """A lossy codec fills up its last frame. Some files state the true length, so the rest can go."""
        stated = round(self.timeline.exact_duration_s * rate_hz)
        count, beyond = 0, []
        try:
            for part in self._converted(rate_hz):
                cut = max(0, stated - count)
                count += len(part)
                yield part[:cut]
                if cut < len(part):
                    beyond.append(part[cut:])
                if not stated or count - stated >= MAX_PADDING_SAMPLES:
                    yield from beyond
                    beyond.clear()
        except av.FFmpegError as error:
            raise damaged(self.path) from error
        if not count:
            raise VSMaskError(f"{self.path} holds no samples. Record or export it again.")


def open_container(path: Path) -> InputContainer:
    options = {"format_whitelist": DEMUXERS} | (WAV_OPTIONS if bytes_at(path, 8, 4) == b"WAVE" else {})
    # An absolute path, because FFmpeg takes the start of `10:30.wav` for a protocol.
    return av.open(str(path.absolute()), container_options=options)


@contextmanager
def open_recording(path: Path) -> Iterator[Recording]:
    if not path.is_file():
        raise VSMaskError(f"There is no file at {path}. Check the path.")
    if not path.stat().st_size:
        raise VSMaskError(f"{path} is empty. Record or copy it again.")
    try:
        container = open_container(path)
    except PermissionError:
        raise
    except av.FFmpegError as error:
        raise VSMaskError(
            f"{path} is not audio, or is cut short. Copy it again, or export it as WAV."
        ) from error
    with container:
        yield Recording(path, container)
