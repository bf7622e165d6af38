"""A corpus is a list of clips, each with a speaker and a role."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from torch import Tensor

from vsmask_core.errors import VSMaskError
from vsmask_core.media.audio import read_speech

UNKNOWN_SEX = "unknown"


@lru_cache(512)
def _decoded(path: Path, version: tuple[int, int, int]) -> Tensor:
    """Every defence and cloner asks for the same clips again. A changed file has another `version`."""
    return read_speech(path)


@dataclass(frozen=True)
class Clip:
    id: str
    speaker: str
    sex: str  # "F", "M" or "unknown"
    role: str
    path: Path
    text: str  # empty without a transcript

    def load(self) -> Tensor:
        """Mono float32 at 16 kHz, (samples,)."""
        status = self.path.stat()
        return _decoded(self.path, (status.st_ino, status.st_size, status.st_ctime_ns)).clone()


@dataclass(frozen=True)
class Corpus:
    name: str
    clips: tuple[Clip, ...]
    #: For each role that lacks some of its clips, the message that says how to get them.
    incomplete_roles: Mapping[str, str] = field(default_factory=dict, compare=False)
    #: Victims whose other recordings the compact cloners were trained on.
    seen: frozenset[str] = frozenset()
    #: Victims who are known to be hard to protect. A subset takes them first, or it would flatter a defence.
    hard: tuple[str, ...] = ()

    def select(self, role: str, speaker: str | None = None) -> list[Clip]:
        """The clips of one role, in the split's order."""
        if role in self.incomplete_roles:
            raise VSMaskError(self.incomplete_roles[role])
        return [clip for clip in self.clips if clip.role == role and speaker in (None, clip.speaker)]

    def speakers(self, role: str = "test") -> list[str]:
        return sorted({clip.speaker for clip in self.select(role)})
