"""The sound devices, by the numbers and names that users give."""

from dataclasses import dataclass
from typing import Literal

from vsmask_core.errors import VSMaskError

try:
    import sounddevice
except OSError as error:
    raise VSMaskError(
        "PortAudio is missing. Install it: on Debian or Ubuntu, apt install libportaudio2."
    ) from error


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    channels: int
    rate_hz: int


def device_list() -> str:
    return str(sounddevice.query_devices()) or "There are no sound devices."


def find_device(query: str | None, kind: Literal["input", "output"]) -> Device:
    """By number, or by words of its name. None is the system's default."""
    try:
        found = sounddevice.query_devices(int(query) if query and query.isdecimal() else query, kind)
    except (ValueError, sounddevice.PortAudioError) as error:
        cause = (
            f"{query!r} is not exactly one {kind} device" if query else f"There is no default {kind} device"
        )
        raise VSMaskError(f"{cause}. Give --{kind} a number from `vsmask live --list`.") from error
    return Device(
        found["index"], found["name"], found[f"max_{kind}_channels"], round(found["default_samplerate"])
    )
