"""Fitting an emitter to one speaker, through the loudspeaker and the training rooms."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from tqdm.auto import trange

from vsmask_core.errors import VSMaskError
from vsmask_core.method.settings import FIT_RATE_HZ, preset
from vsmask_core.speakers.base import SpeakerEncoder
from vsmask_core.study.air.acoustics import Scene
from vsmask_core.study.air.emitter import Emitter
from vsmask_core.study.cache import code_digest, digest, fingerprint, remembered
from vsmask_core.study.rooms import Rooms
from vsmask_core.training.decoys import decoy_voices
from vsmask_core.training.descent import rate_schedule
from vsmask_core.training.fitting import (
    MIN_SPEECH_S,
    draw_streams,
    join_speech,
    require_speech,
)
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
        self.encoders, self.rooms, self.settings = encoders, rooms, preset("live", steps=steps or STEPS)
        # The cache on disk keeps nothing fitted against a reader's own encoder, so the levels share this one.
        self._weights: dict[str, dict[str, Tensor]] = {}

    def emitter(self, recordings: Sequence[Tensor], seed: int) -> Emitter:
        """Fit to a speaker's clips, each (samples,) at 16 kHz, or load what the same inputs gave before."""
        decoys, prints = decoy_voices(), [fingerprint(encoder) for encoder in self.encoders]
        inputs = digest(self.settings, prints, self.rooms, list(recordings), decoys, seed)
        with torch.random.fork_rng([]):
            if inputs not in self._weights:
                code = None if None in prints else digest(code_digest(__name__), torch.__version__)
                self._weights[inputs] = remembered(
                    "emitters", code, inputs, lambda: self._fit(recordings, decoys, seed).state_dict()
                )
            emitter = Emitter(self.settings)
        emitter.load_state_dict(self._weights[inputs])
        return emitter.eval().requires_grad_(False)

    def _fit(self, recordings: Sequence[Tensor], decoys: dict[str, Tensor], seed: int) -> Emitter:
        speech, settings = join_speech(recordings), self.settings
        require_speech(speech, MIN_SPEECH_S)
        objective = Objective(self.encoders, speech, decoys, settings.push_weight)
        torch.default_generator.manual_seed(seed)
        emitter = Emitter(settings)
        optimiser = torch.optim.Adam(emitter.parameters(), betas=(0.9, 0.99))
        for step in trange(settings.steps, desc="Fitting", disable=None, leave=False):
            streams = draw_streams(speech, round(CROP_S * FIT_RATE_HZ), torch.default_generator)
            scene_seed, carrier_seed = torch.randint(2**31, (2,)).tolist()
            levels_db = torch.empty(len(streams), 1).uniform_(*LEVEL_RANGE_DB)
            drive = emitter(streams, carrier_seed)
            loss = objective(Scene.draw(self.rooms, scene_seed).with_playback(streams, drive, levels_db))

            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(emitter.parameters(), 1.0, error_if_nonfinite=True)
            optimiser.param_groups[0]["lr"] = settings.learning_rate * rate_schedule(step, settings.steps)
            optimiser.step()
        return emitter
