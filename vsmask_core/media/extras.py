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
# A binary or very long tag could hide a copy of the audio.
MAX_TAG_CHARACTERS = 10_000


def kind(stream: Stream) -> str:
    return "cover" if Disposition.attached_pic in stream.disposition else stream.type


def safe_tags(tags: dict[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in tags.items()
        if not STALE_TAG.fullmatch(name)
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
    if tags := [
        name for name in file_tags(before) if name.lower() not in kept and not STALE_TAG.fullmatch(name)
    ]:
        lost.append(f"the tags {', '.join(tags)}")
    if after.rate_hz != before.rate_hz:
        lost.append(f"the rate of {before.rate_hz} Hz (now {after.rate_hz} Hz)")
    old, new = depth(before), depth(after)
    if old and new and new < old:
        lost.append(f"the depth of {old[0]} bits (now {new[0]})")
    if before.channels > 2 and after.track.layout.name != before.track.layout.name:
        lost.append(f"the layout {before.track.layout.name} (now {after.track.layout.name})")
    return lost
