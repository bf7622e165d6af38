"""The speakers of a recording, each known by their profile."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import torch
from torch import Tensor

from vsmask_core.app.strangers import ENCODER, Voiceprint
from vsmask_core.errors import VSMaskError
from vsmask_core.method.profile import Profile

ProfileSource = Profile | str | Path
#: Two development speakers' voiceprints score 0.39 at most, and two of one speaker mostly over this.
SAME_VOICE_ABOVE = 0.7


@dataclass(frozen=True)
class Cast:
    names: list[str]
    profiles: list[Profile]

    @classmethod
    def of(cls, given: ProfileSource | Iterable[ProfileSource]) -> Cast:
        sources = [given] if isinstance(given, ProfileSource) else list(given)
        if not sources:
            raise VSMaskError("There is no profile. Give one for each speaker.")
        return cls(
            [f"profile {n}" if isinstance(s, Profile) else str(s) for n, s in enumerate(sources, 1)],
            [source if isinstance(source, Profile) else Profile.load(source) for source in sources],
        )

    @property
    def voiceprints(self) -> list[Voiceprint]:
        return [profile.record.get("voiceprint", {}) for profile in self.profiles]

    def voices(self) -> Tensor:
        """Unit embeddings, (speakers, dimensions)."""
        for name, known in zip(self.names, self.voiceprints, strict=True):
            if ENCODER not in known:
                raise VSMaskError(
                    f"{name} holds no voiceprint to know its speaker by. Make it with `vsmask fit`."
                )
        return torch.tensor([known[ENCODER] for known in self.voiceprints])

    def vet(self, allow_failed: bool) -> None:
        """Refuse a profile that failed its check, and two whose speakers cannot be told apart."""
        if len(self.profiles) == 1:
            return self.profiles[0].vet(allow_failed)
        for name, profile in zip(self.names, self.profiles, strict=True):
            try:
                profile.vet(allow_failed)
            except VSMaskError as error:
                raise VSMaskError(f"{name}: {error}") from error
        for (one, voice), (other, other_voice) in combinations(
            zip(self.names, self.voices(), strict=True), 2
        ):
            if voice @ other_voice > SAME_VOICE_ABOVE:
                raise VSMaskError(
                    f"{one} and {other} sound like the same voice. Give one profile for each speaker, or "
                    "protect each speaker's track alone."
                )
