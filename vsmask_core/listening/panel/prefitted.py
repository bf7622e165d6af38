"""The default fit of the first demo voice, which ships so that a newcomer need not wait for it.

It is stored as bare weights, which no command takes for a profile: being public, it protects nobody.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor

from vsmask_core.method.profile import Profile
from vsmask_core.seeding import generator, initialised
from vsmask_core.shipped import load_weights
from vsmask_core.study.cache import digest
from vsmask_core.study.defences import VSMask

PATH = Path(__file__).with_name("demo_voice_only.safetensors")


class PrefittedVSMask(VSMask):
    """Fits as `VSMask` does, unless it is asked for the very fit that ships."""

    def inputs(self, recordings: Sequence[Tensor], seed: int) -> dict[str, Any]:
        """What a fit is made of, as JSON holds it. Decoders differ, so recordings stand as lengths."""
        encoders = {encoder.name: digest(encoder.state_dict()) for encoder in self.encoders}
        inputs = {"encoders": encoders, "samples": list(map(len, recordings)), "seed": seed}
        return json.loads(json.dumps(inputs | asdict(self.settings)))

    def fit(self, recordings: Sequence[Tensor], seed: int) -> Profile:
        weights, inputs = load_weights(PATH)
        if inputs != self.inputs(recordings, seed):
            return super().fit(recordings, seed)
        profile = initialised(partial(Profile, self.settings), generator(seed))
        profile.load_state_dict(weights)
        return profile
