"""What a file holds besides its samples: which of it is carried over, and naming what was not."""

import re
from collections import Counter

from av.stream import Disposition, Stream

from vsmask_core.media.decoding import Recording
from vsmask_core.media.formats import depth

# These describe the old encoding, and would be wrong about the new one.
STALE_TAG = re.compile(
    r"encoder|major_brand|minor_version|compatible_brands|handler_name|vendor_id|itunsmpb"
    r"|(duration|bps|number_of_\w+|_statistics_\w+)(-\w+)?",
    re.IGNORECASE,
)
# Where a phone or a camera was. Someone who hides their voice does not mean to publish that.
LOCATION_TAG = re.compile(r"location|gps|latitude|longitude|iso6709|xyz", re.IGNORECASE)
# A binary or very long tag could hide a copy of the audio.
MAX_TAG_CHARACTERS = 10_000


def kind(stream: Stream) -> str:
    return "cover" if Disposition.attached_pic in stream.disposition else stream.type


def hides_frames(stream: Stream) -> bool:
    """Whether an edit list trims the stream. Only an MP4 can hold frames without showing them."""
    return any(entry.is_discard and entry.is_keyframe for entry in stream.index_entries)


def _as_unicode(text: str) -> str:
    """Bytes that are not UTF-8 arrive as surrogates. Most often they are Windows-1252 or Latin-1."""
    if re.search("[\udc80-\udcff]", text):
        return text.encode(errors="surrogateescape").decode("cp1252", "replace")
    return text


def safe_tags(tags: dict[str, str]) -> dict[str, str]:
    return {
        _as_unicode(name): _as_unicode(value)
        for name, value in tags.items()
        if not STALE_TAG.fullmatch(name)
        and not LOCATION_TAG.search(name)
        and not name.startswith("id3v2_priv")
        and len(value) <= MAX_TAG_CHARACTERS
    }


def file_tags(recording: Recording) -> dict[str, str]:
    # Ogg keeps a file's tags on its track.
    return (
        recording.track.metadata if recording.container.format.name == "ogg" else recording.container.metadata
    )


def losses(before: Recording, after: Recording) -> list[str]:
    """What the written file lacks. Reading it back is surer than a table of what each format holds."""
    lost = []
    missing = Counter(map(kind, before.container.streams)) - Counter(map(kind, after.container.streams))
    for name, count in missing.items():
        label = {"audio": "other audio track", "cover": "cover picture", "attachment": "attachment"}
        lost.append(f"{count} {label.get(name, f'{name} track')}{'s' * (count > 1)}")
    if len(after.container.chapters()) < len(before.container.chapters()):
        lost.append("the chapters")
    kept = {name.lower() for name in after.container.metadata | after.track.metadata}
    gone = [name for name in file_tags(before) if name.lower() not in kept and not STALE_TAG.fullmatch(name)]
    of_tracks = (name for stream in before.container.streams for name in stream.metadata)
    if tags := dict.fromkeys([*gone, *filter(LOCATION_TAG.search, of_tracks)]):
        lost.append(f"the tags {', '.join(tags)}")
    if guessed := [n for n, text in file_tags(before).items() if n not in tags and _as_unicode(text) != text]:
        lost.append(f"the encoding of the tags {', '.join(guessed)} (taken for Windows-1252, now UTF-8)")
    if (
        after.container.streams.video
        and after.timeline.format != "mov"
        and any(map(hides_frames, before.container.streams.video))
    ):
        lost.append("the video's own encoding (it was trimmed, and only .mp4 and .mov can copy that)")
    if after.rate_hz != before.rate_hz:
        lost.append(f"the rate of {before.rate_hz} Hz (now {after.rate_hz} Hz)")
    old, new = depth(before), depth(after)
    if old and new and new < old:
        lost.append(f"the depth of {old[0]} bits (now {new[0]})")
    if before.channels > 2 and after.layout != before.layout:
        lost.append(f"the layout {before.layout} (now {after.layout})")
    return lost
