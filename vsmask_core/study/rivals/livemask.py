"""LiveMask (Wang et al., arXiv 2508.17660), VSMask's successor: fixed notches, then a short fitted reverb."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F
from torchaudio.functional import melscale_fbanks

from vsmask_core.method.settings import FIT_RATE_HZ, preset
from vsmask_core.seeding import generator
from vsmask_core.study.air.rooms import LEAD_SAMPLES, load_rooms, reverberate
from vsmask_core.study.rivals.base import FittedRival
from vsmask_core.training.decoys import decoy_voices
from vsmask_core.training.descent import descend
from vsmask_core.training.fitting import CROP_S, draw_streams, join_speech, surrogates
from vsmask_core.training.loss import Loss, decoy_objectives

#: Bins as wide as the paper's 1,025 at 48 kHz.
FFT_SAMPLES = 686
NOTCHES = 16
RESPONSE_SAMPLES = round(0.03 * FIT_RATE_HZ)


def _spectrum(audio: Tensor) -> Tensor:
    window = torch.hann_window(FFT_SAMPLES)
    return torch.stft(audio, FFT_SAMPLES, window=window, pad_mode="constant", return_complex=True)


def _notched(audio: Tensor, silenced: Tensor) -> Tensor:
    spectrum = _spectrum(audio).index_fill(-2, silenced, 0)
    return torch.istft(spectrum, FFT_SAMPLES, window=torch.hann_window(FFT_SAMPLES), length=audio.shape[-1])


@dataclass(eq=False)
class LiveMask(FittedRival):
    """`strength` multiplies the paper's 16 notches, the room's echoes and the bound on changing them."""

    name, label, strengths = "livemask", "LiveMask (reimplemented)", (0.25, 1.0, 2.0)
    strength: float = 1.0
    #: How far a tap may move from the room's, as a share of the direct sound. The paper gives no bound.
    bound: float = 0.1
    #: Whether the notches are chosen on the logarithm of the mel spectrogram. The paper does not say.
    log_mel: bool = True
    #: λ, and the spread of speeds that VSMask Live's loss also has. The paper has 1 and none.
    push_weight: float = 1.0
    speed_spread: float = 0.0

    def silenced_bins(self, speech: Tensor) -> Tensor:
        """The bins whose removal changes the mel spectrogram of (samples,) most."""
        magnitude = _spectrum(speech).abs()
        bank = melscale_fbanks(len(magnitude), 0, FIT_RATE_HZ / 2, 80, FIT_RATE_HZ)
        mel, changes = bank.T @ magnitude, []
        for weights, own in zip(bank, magnitude, strict=True):
            removed, before = weights[weights > 0, None] * own, mel[weights > 0]
            changes.append(
                (torch.log1p(-removed / (1.01 * before + 1e-9)) if self.log_mel else removed).norm()
            )
        return torch.stack(changes).topk(round(NOTCHES * self.strength)).indices

    def _rooms(self) -> Tensor:
        """The first 30 ms of each simulated room, (rooms, taps), with a direct sound of 1."""
        rooms = torch.stack([room[LEAD_SAMPLES:][:RESPONSE_SAMPLES] for room in load_rooms("", 0).values()])
        return F.pad(self.strength * rooms[:, 1:] / rooms[:, :1], (1, 0), value=1.0)

    def fit(self, recordings: Sequence[Tensor], seed: int) -> dict[str, Tensor]:
        speech, random = join_speech(recordings), generator(seed)
        settings = preset("paper", push_weight=self.push_weight, speed_spread=self.speed_spread)
        objectives = decoy_objectives([*surrogates().values()], speech, decoy_voices(), settings)
        loss, silenced = Loss(objectives, settings, speech.device), self.silenced_bins(speech)

        def loss_of(response: Tensor, raw: Tensor) -> Tensor:
            # At the raw level, so that the loss's price on loudness does not hold the filter back.
            protected = reverberate(_notched(raw, silenced), response)
            return loss(raw, protected * raw.std() / protected.std(), random)

        def streams() -> Tensor:
            return draw_streams(speech, round(CROP_S * FIT_RATE_HZ), random)

        sample = streams()
        with torch.no_grad():
            room = min(self._rooms(), key=lambda response: float(loss_of(response, sample)))
        shares, bound = torch.zeros(RESPONSE_SAMPLES, requires_grad=True), self.bound * self.strength
        optimiser = torch.optim.Adam([shares], 0.05, betas=(0.9, 0.99))
        # The paper stops when one encoder's loss stalls. Going on can only help it.
        for _ in descend(optimiser, lambda _: loss_of(room + bound * shares, streams()), self.steps):
            shares.data.clamp_(-1, 1)
        response = room + bound * shares.detach()
        gain = speech.std() / self.apply(speech, silenced=silenced, response=response).std()
        return {"silenced": silenced, "response": gain * response}

    def apply(self, audio: Tensor, **fitted: Tensor) -> Tensor:
        return reverberate(_notched(audio, fitted["silenced"]), fitted["response"])
