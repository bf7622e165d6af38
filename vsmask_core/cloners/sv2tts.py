"""SV2TTS (Jia et al., NeurIPS 2018) as Real-Time-Voice-Cloning publishes it: GE2E, Tacotron and WaveRNN."""

from pathlib import Path
from typing import Literal, Self

import torch
from torch import Tensor

from vsmask_core.cloners.base import Cloner
from vsmask_core.cloners.checkpoints import Release, load_weights
from vsmask_core.cloners.frontend import SV2TTS, limit_peak
from vsmask_core.cloners.tacotron import Tacotron
from vsmask_core.cloners.text import symbol_ids
from vsmask_core.cloners.wavernn import WaveRnn
from vsmask_core.errors import VSMaskError
from vsmask_core.seeding import generator, initialised
from vsmask_core.speakers.base import SpeakerEncoder
from vsmask_core.speakers.ge2e import Ge2e

RELEASE = Release("sv2tts", "huggingface.co/CorentinJ/SV2TTS", hub_id="CorentinJ/SV2TTS")
FADE_OUT_SAMPLES = 4000


class Sv2tts(Cloner):
    """Says the text in the reference's voice. It never hears the source."""

    name, needs_text = "sv2tts", True
    encoder: SpeakerEncoder
    surrogates = ("ge2e",)

    def __init__(
        self, encoder: SpeakerEncoder, synthesizer: Tacotron, vocoder: WaveRnn | None = None, seed: int = 0
    ) -> None:
        """Without a `vocoder`, Griffin-Lim makes the audio. `seed` fixes the dropout and the sampling."""
        self.encoder, self.synthesizer, self.seed = encoder.frozen(), synthesizer.eval(), seed
        self.vocoder = None if vocoder is None else vocoder.eval()

    @classmethod
    def from_published(
        cls,
        folder: Path | str | None = None,
        vocoder: Literal["wavernn", "griffin_lim"] = "wavernn",
        seed: int = 0,
    ) -> Self:
        """Load the authors' `encoder.pt`, `synthesizer.pt` and, for WaveRNN, `vocoder.pt`."""
        if vocoder not in ("wavernn", "griffin_lim"):
            raise VSMaskError(f"SV2TTS has no vocoder named '{vocoder}'. Choose wavernn or griffin_lim.")
        encoder_file, synthesizer_file = (
            RELEASE.find(folder, name) for name in ("encoder.pt", "synthesizer.pt")
        )
        wavernn = None
        if vocoder == "wavernn":
            wavernn = load_weights(WaveRnn(), RELEASE.find(folder, "vocoder.pt"), under="model_state")
        synthesizer = load_weights(Tacotron(), synthesizer_file, under="model_state")
        return cls(Ge2e.load(encoder_file), synthesizer, wavernn, seed)

    @torch.no_grad()
    def clone(self, reference: Tensor, source: Tensor, text: str) -> Tensor:
        device = self.synthesizer.stop_threshold.device
        ids = torch.tensor([symbol_ids(text)], device=device)
        voice = self.encoder.embed([reference]).to(device)

        def speak() -> Tensor:
            with torch.random.fork_rng(range(torch.cuda.device_count())):
                torch.manual_seed(self.seed)
                mels = self.synthesizer.drop_trailing_silence(self.synthesizer(ids, voice))
                return limit_peak(self._vocode(mels)).cpu()

        # With the same noise in every call, two clones differ only by their references. Dropout takes no
        # generator, so the global one is borrowed.
        return initialised(speak, generator(self.seed))

    def _vocode(self, mels: Tensor) -> Tensor:
        """(1, mel_bins, frames) to (samples,)."""
        if self.vocoder is None:
            return SV2TTS.waveform(mels)[0]
        waveform = SV2TTS.de_emphasise(self.vocoder.generate(mels[0] / SV2TTS.range_scaled[1]))
        samples_left = torch.arange(len(waveform) - 1, -1, -1, device=waveform.device)
        return waveform * (samples_left / (min(FADE_OUT_SAMPLES, len(waveform)) - 1)).clamp_max(1)
