"""The simulation's conditions as defences. A clip's seed picks its scene, so every condition shares it."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor

from vsmask_core.errors import VSMaskError
from vsmask_core.method.peaks import limit
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.study.air.acoustics import Scene
from vsmask_core.study.air.emitter import Emitter, white_noise
from vsmask_core.study.air.rooms import Rooms, by_room
from vsmask_core.study.air.training import Trainer
from vsmask_core.study.defences import Defence, Protection, Raw

LEVEL_LIMIT_DB = 60


def method_name(sound: str, level_db: float) -> str:
    return f"{sound}_air_{level_db:g}db"


def _unclipped(recording: Tensor) -> Tensor:
    return limit(recording[None], 0.0, FIT_RATE_HZ)[0][0]


class RoomAlone(Raw):
    """The talker in a room with the loudspeaker off. As a `Raw`, it also gets the impostor floor's trials."""

    name, label = "raw_room", "The room alone"

    def __init__(self, rooms: Rooms) -> None:
        self.rooms = rooms

    def protect(self, clip: Tensor, seed: int) -> Tensor:
        return _unclipped(Scene.draw(self.rooms, seed).speech_alone(clip))


class Playback(Defence):
    """A loudspeaker that is `level_db` above the speech at the microphone."""

    #: What the rows call it, before its level; empty for the class's name.
    sound = ""

    def __init__(self, rooms: Rooms, level_db: float) -> None:
        if not isinstance(level_db, int | float) or not abs(level_db) <= LEVEL_LIMIT_DB:
            raise VSMaskError(
                f"The playback level is {level_db!r}. Give a number of decibels against the speech, "
                f"from -{LEVEL_LIMIT_DB} to {LEVEL_LIMIT_DB}."
            )
        self.rooms, self.level_db = rooms, level_db
        self.name, self.label = (
            method_name(self.sound or self.name, level_db),
            f"{self.label} at {level_db:g} dB",
        )

    def play(self, clip: Tensor, drive: Tensor, seed: int) -> Tensor:
        """The recording of `clip` while the loudspeaker is fed `drive`, both (samples,)."""
        return _unclipped(Scene.draw(self.rooms, seed).with_playback(clip, drive, self.level_db))


class NoisePlayback(Playback):
    """White noise, which is the emitter's carrier left unshaped."""

    sound, label = "noise", "White noise"

    def protect(self, clip: Tensor, seed: int) -> Tensor:
        return self.play(clip, white_noise(clip.shape, seed), seed)


class PredictedPlayback(Playback):
    """An emitter fitted for each speaker, played in rooms that its training never met."""

    sound, label, trained_on = "vsmask", "Predicted sound", "ensemble"

    def __init__(self, rooms: Rooms, level_db: float, trainer: Trainer) -> None:
        super().__init__(rooms, level_db)
        if shared := ", ".join(sorted(by_room(rooms).keys() & by_room(trainer.rooms).keys())):
            raise VSMaskError(f"The emitter trains in {shared}. Test it elsewhere, as split_rooms arranges.")
        self.trainer, self.surrogates = trainer, tuple(encoder.name for encoder in trainer.encoders)

    def _protect_with(self, emitter: Emitter, clip: Tensor, seed: int) -> Tensor:
        return self.play(clip, emitter(clip[None], seed)[0], seed)

    def prepare(self, recordings: Sequence[Tensor], seed: int) -> Protection:
        return partial(self._protect_with, self.trainer.emitter(recordings, seed))
