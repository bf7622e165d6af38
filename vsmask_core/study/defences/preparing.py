"""Defences as prepared for each speaker, kept so that nothing is learnt twice."""

from copy import copy
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from torch import Tensor

from vsmask_core.errors import VSMaskError
from vsmask_core.media.audio import as_pcm16
from vsmask_core.study.cache import digest, fingerprint, plugin_digest, remembered
from vsmask_core.study.corpus.selection import Selection
from vsmask_core.study.defences.base import Defence, Protection


class Protections:
    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        self._prepared: WeakKeyDictionary[Defence, dict[str, tuple[str, Protection]]] = WeakKeyDictionary()

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker prepares its own."""
        return Protections, (self.selection,)

    def prepared(self, speaker: str, defence: Defence) -> Protection:
        kept, seed = self._prepared.setdefault(defence, {}), self.selection.seed_for(speaker)
        if speaker not in kept or kept[speaker][0] != digest(defence):
            # What a plugin learns of one speaker must not get into the key of another's results.
            own = copy(defence) if plugin_digest(defence) else defence
            try:
                protection = own.seeded(seed, partial(own.prepare, self.selection.recordings(speaker), seed))
            except VSMaskError as error:
                raise VSMaskError(f"Speaker {speaker}: {error}") from error
            # Preparing may itself have changed the defence.
            kept[speaker] = digest(defence), protection
        return kept[speaker][1]

    def protect(self, speaker: str, defence: Defence, speech: Tensor, seed: int) -> Tensor:
        """One speaker's 16 kHz (samples,) as the attacker finds it: protected, and rounded to 16 bits."""

        def protect() -> Tensor:
            return as_pcm16(defence.run_protection(self.prepared(speaker, defence), speech, seed))

        if not plugin_digest(defence):  # ours keep what they fit, and are quick to apply
            return protect()
        inputs = self.selection.recordings(speaker), self.selection.seed_for(speaker), speech, seed
        protected = remembered("protected", fingerprint(defence), inputs, protect)
        if len(protected) != len(speech):
            raise VSMaskError(
                f"{defence.name} made {len(protected)} samples of {len(speech)}. Keep the length."
            )
        return protected
