"""The additive injector: the predictor's band gains shape a carrier, which a loudspeaker can play."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vsmask_core.method.framing import Framing
from vsmask_core.method.hearing import Hearing
from vsmask_core.method.injector import Injector
from vsmask_core.method.predictor import LivePredictor
from vsmask_core.method.settings import FIT_RATE_HZ, Settings

#: The largest boost or cut of a band of the carrier. It bounds contrast only: the volume is set afterwards.
CONTRAST_DB = 20.0


def white_noise(shape: torch.Size, seed: int) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


class Emitter(nn.Module):
    """Hears the talker up to the last finished block, and shapes the next block of white noise."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.predictor, self.framing = LivePredictor(settings), Framing.at(FIT_RATE_HZ)
        self.hearing = Hearing(self.framing, torch.device("cpu"))
        self.injector = Injector(self.framing, torch.device("cpu"))

    def _frames(self, audio: Tensor) -> Tensor:
        framing = self.framing
        padded = F.pad(audio, (framing.past_samples, -audio.shape[1] % framing.block_samples))
        return padded.unfold(1, framing.frame_samples, framing.block_samples)

    def forward(self, speech: Tensor, seed: int) -> Tensor:
        """Speech (batch, samples) at 16 kHz to the loudspeaker's signal, of the same shape."""
        nothing_heard = torch.full((len(speech), 1), -torch.inf, dtype=torch.float64)
        features, _ = self.hearing(self._frames(speech), nothing_heard)
        predicted, _ = self.predictor(features, None)
        # Block i fades from filter i to filter i + 1, and both must be known when it starts.
        gains_db = CONTRAST_DB * F.pad(predicted[:, :-1], (0, 0, 2, 0)).tanh()
        carrier = self._frames(white_noise(speech.shape, seed))
        return self.injector(carrier, self.injector.responses(gains_db))[:, : speech.shape[1]]
