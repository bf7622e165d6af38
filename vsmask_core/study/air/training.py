"""Fitting an emitter to one speaker, through the loudspeaker and the training rooms."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from tqdm.auto import tqdm

from vsmask_core.errors import VSMaskError
from vsmask_core.method.settings import FIT_RATE_HZ, OPPOSITE, preset
from vsmask_core.seeding import generator, initialised
from vsmask_core.speakers.base import SpeakerEncoder
from vsmask_core.study.air.acoustics import Scene
from vsmask_core.study.air.emitter import Emitter
from vsmask_core.study.air.rooms import Rooms
from vsmask_core.study.cache import digest, fingerprint, remembered
from vsmask_core.training.decoys import decoy_voices
from vsmask_core.training.descent import descend
from vsmask_core.training.fitting import MIN_SPEECH_S, draw_streams, join_speech, require_speech
from vsmask_core.training.objective import Objective

STEPS = 200
CROP_S = 1.5
#: Each training stream plays at a level drawn from this range, so that one fit serves every level.
LEVEL_RANGE_DB = (-20.0, 0.0)


class Trainer:
    """Fits each speaker's emitter once, on the CPU. `steps` of 0 means the full length."""

    def __init__(self, encoders: Sequence[SpeakerEncoder], rooms: Rooms, steps: int = 0) -> None:
        if not encoders or not rooms:
            raise VSMaskError(
                "An emitter is fitted against encoders and through rooms. Give one or more of each."
            )
        self.encoders, self.rooms, self.settings = (
            encoders,
            rooms,
            preset("live", **OPPOSITE, steps=steps or STEPS),
        )
        # The cache on disk keeps nothing fitted against a reader's own encoder, so the levels share this one.
        self._weights: dict[str, dict[str, Tensor]] = {}

    def emitter(self, recordings: Sequence[Tensor], seed: int) -> Emitter:
        """Fit to a speaker's clips, each (samples,) at 16 kHz, or load what the same inputs gave before."""
        decoys = decoy_voices()
        inputs = self.settings, self.rooms, list(recordings), decoys, seed
        if (key := digest(inputs)) not in self._weights:
            self._weights[key] = remembered(
                "emitters",
                fingerprint(*self.encoders, code=__name__),
                inputs,
                lambda: self._fit(recordings, decoys, seed).state_dict(),
            )
        emitter = initialised(partial(Emitter, self.settings), generator(seed))
        emitter.load_state_dict(self._weights[key])
        return emitter.eval().requires_grad_(False)

    def _fit(self, recordings: Sequence[Tensor], decoys: dict[str, Tensor], seed: int) -> Emitter:
        speech, settings = join_speech(recordings), self.settings
        require_speech(speech, MIN_SPEECH_S)
        objective = Objective(self.encoders, speech, decoys, settings.push_weight)
        random = generator(seed)
        emitter = initialised(partial(Emitter, settings), random)

        def loss_at(step: int) -> Tensor:
            streams = draw_streams(speech, round(CROP_S * FIT_RATE_HZ), random)
            scene_seed, carrier_seed = torch.randint(2**31, (2,), generator=random).tolist()
            levels_db = torch.empty(len(streams), 1).uniform_(*LEVEL_RANGE_DB, generator=random)
            drive = emitter(streams, carrier_seed)
            return objective(Scene.draw(self.rooms, scene_seed).with_playback(streams, drive, levels_db))

        optimiser = torch.optim.Adam(emitter.parameters(), settings.learning_rate, betas=(0.9, 0.99))
        list(
            tqdm(
                descend(optimiser, loss_at, settings.steps),
                "Fitting",
                settings.steps,
                disable=None,
                leave=False,
            )
        )
        return emitter
