"""Telling a file that was cut short. FFmpeg reads most of them to where they stop without complaint."""

import os
from pathlib import Path

import av
from av.container import InputContainer

OGG_HEADER_BYTES = 27
OGG_MAX_PAGE_BYTES = OGG_HEADER_BYTES + 255 + 255 * 255
# A program that writes WAV to a pipe cannot go back to fill in the size, and claims about 2 or 4 GiB.
WAV_PLACEHOLDER_BYTES = 0x7FFF_0000


def _wav_is_cut(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(8)
    return (
        header[:4] == b"RIFF"
        and path.stat().st_size < int.from_bytes(header[4:], "little") < WAV_PLACEHOLDER_BYTES
    )


def _ogg_is_cut(path: Path) -> bool:
    """Whether the last page is shorter than its header says (RFC 3533, section 6)."""
    with path.open("rb") as file:
        file.seek(-min(OGG_MAX_PAGE_BYTES, path.stat().st_size), os.SEEK_END)
        tail = file.read()
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < OGG_HEADER_BYTES:
        return True
    table_end = OGG_HEADER_BYTES + page[OGG_HEADER_BYTES - 1]
    return len(page) < table_end + sum(page[OGG_HEADER_BYTES:table_end])


def is_cut(path: Path, container: InputContainer, end_s: float) -> bool:
    """Whether `container`, whose last packet ended at `end_s`, holds less than it promises."""
    name = container.format.name.split(",")[0]
    # For these two, FFmpeg derives the duration from what is left of the file.
    if name == "wav":
        return _wav_is_cut(path)
    if name == "ogg":
        return _ogg_is_cut(path)
    # Elsewhere a duration may be a guess from the bit rate. An MP3 that states its start states its length.
    is_stated = name in ("aiff", "flac", "matroska", "mov") or (name == "mp3" and bool(container.start_time))
    # An MP4's overall duration counts its chapters, which may outlast the sound. Matroska states no other.
    tracks_s = [
        float(track.duration * track.time_base)
        for track in container.streams.audio
        if track.duration and track.time_base
    ]
    stated_s = min(tracks_s, default=(container.duration or 0) / av.time_base)
    # The slack covers rounded headers and a last video frame of unknown length.
    return is_stated and end_s < 0.99 * stated_s - 0.1
