"""Telling whether a file holds less or more than its header says. FFmpeg reads either without complaint."""

import math
import mmap
import re
from pathlib import Path

import av
from av.container import InputContainer

#: The formats that open with their size in bytes. FFmpeg derives their duration from what is there.
CHUNKED = ("aiff", "au", "w64", "wav")
#: By signature: where the size lies, its width and byte order, and the bytes that it does not count.
SIZE_FIELDS = {
    b"RIFF": (4, 4, "little", 8),
    b"RIFX": (4, 4, "big", 8),
    b"FORM": (4, 4, "big", 8),
    b"RF64": (20, 8, "little", 8),
    b"BW64": (20, 8, "little", 8),
    b"riff": (16, 8, "little", 0),
    b".snd": (8, 4, "big", 24),
}
OGG_HEADER_BYTES = 27
OGG_MAX_PAGE_BYTES = OGG_HEADER_BYTES + 255 + 255 * 255
#: An MP3 encoder's first frame, where it states the numbers of frames and of bytes.
XING = re.compile(rb"(?s)(?:Xing|Info)\0\0\0[\3\7\13\17].{4}(.{4})")
#: Less than this after the end is padding, or an ID3v1 tag.
MIN_UNREAD_BYTES = 1024


def bytes_at(path: Path, start: int, count: int) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, start))
        return file.read(count)


def _stated_bytes(path: Path) -> int:
    """0 for a placeholder: a program that writes to a pipe claims about the most that the field holds."""
    header = bytes_at(path, 0, 28)
    at, width, order, uncounted = SIZE_FIELDS.get(header[:4], (0, 0, "big", 0))
    size = int.from_bytes(header[at : at + width], order)  # type: ignore[arg-type]
    share = size / 256**width
    return 0 if 0.496 < share < 0.501 or share > 0.999 else size + uncounted


def _ogg_is_cut(path: Path) -> bool:
    """Whether the last page is shorter than its header says (RFC 3533, section 6)."""
    tail = bytes_at(path, path.stat().st_size - OGG_MAX_PAGE_BYTES, OGG_MAX_PAGE_BYTES)
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < OGG_HEADER_BYTES:
        return True
    table_end = OGG_HEADER_BYTES + page[OGG_HEADER_BYTES - 1]
    return len(page) < table_end + sum(page[OGG_HEADER_BYTES:table_end])


def missing_seconds(path: Path, container: InputContainer, end_s: float, packets: range) -> float:
    """How much less `container` holds than it promises. Its packets lie in these bytes and end at `end_s`."""
    name, byte_s = container.format.name.split(",")[0], end_s / max(1, len(packets))
    if name in (*CHUNKED, "avi"):
        return (_stated_bytes(path) - path.stat().st_size) * byte_s
    if name == "mp3":
        lead = min(packets.start, 2048)
        stated = XING.search(bytes_at(path, packets.start - lead, lead))
        return (int.from_bytes(stated[1]) - (lead - stated.start()) - len(packets)) * byte_s if stated else 0
    if name == "ogg" and _ogg_is_cut(path):
        return math.inf
    # Elsewhere a duration may be a guess from the bit rate.
    if name not in ("ape", "caf", "flac", "flv", "matroska", "mov", "ogg", "tta", "wv"):
        return 0
    # An MP4's overall duration counts its chapters, which may outlast the sound. Matroska states no other.
    tracks_s = [
        float(track.duration * track.time_base)
        for track in container.streams.audio
        if track.duration and track.time_base
    ]
    return min(tracks_s, default=(container.duration or 0) / av.time_base) - end_s


def unread_bytes(path: Path, name: str, last_byte: int) -> int:
    """What FFmpeg ignored of a file in the format `name`, whose last packet ends at `last_byte`."""
    size = end = path.stat().st_size
    if name in CHUNKED:
        end = max(_stated_bytes(path), last_byte)
    elif name == "aac":
        # Its packets' positions leave out what was passed in search of a frame.
        end = last_byte
    elif name in ("asf", "flv", "mov"):
        # These may end in a long index. A second file opens as the first does, but for a box's size.
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if (second := content.find(content[4:12], last_byte)) > 0:
                end = second - 4
    is_sound = size - end >= MIN_UNREAD_BYTES and bytes_at(path, end, 3) != b"ID3"
    return size - end if is_sound else 0
