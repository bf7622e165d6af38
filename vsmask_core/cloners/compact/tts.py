"""Compact SV2TTS: the real GE2E encoder, with a duration-based synthesizer in the place of Tacotron."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vsmask_core.cloners.base import Cloner
from vsmask_core.cloners.compact import LISTENERS
from vsmask_core.cloners.compact.blocks import StyledStack
from vsmask_core.cloners.compact.spectra import Spectra, in_decibels
from vsmask_core.cloners.frontend import SV2TTS
from vsmask_core.cloners.text import normalise
from vsmask_core.errors import VSMaskError
from vsmask_core.speakers.ge2e import EMBEDDING_SIZE, Ge2e

# In the order of wav2vec2's tokens, which time the letters of the training speech.
ALPHABET = " ETAONIHSRDLUMWCFGYPBVK'XJQZ"
VOICE_SIZE = 128
LETTER_SIZE = 160
CONTENT_SIZE = 64


class DurationSynthesizer(nn.Module):
    name = "sv2tts"
    mean_embedding: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.spectra = Spectra(in_decibels(SV2TTS))
        self.register_buffer("mean_embedding", torch.zeros(EMBEDDING_SIZE))
        self.read_voice = nn.Sequential(nn.Linear(EMBEDDING_SIZE, 256), nn.GELU(), nn.Linear(256, VOICE_SIZE))
        self.typical_octave = nn.Linear(VOICE_SIZE, 1)
        self.letters = nn.Embedding(len(ALPHABET), 24)
        self.spelling = StyledStack(5 * 24, 192, LETTER_SIZE + 1, depth=4, voice_size=1, kernel=5)
        self.phonetics = StyledStack(LETTER_SIZE + 4, 128, CONTENT_SIZE + 2, depth=2, voice_size=1)
        inputs = CONTENT_SIZE + self.spectra.pitch_channels
        self.decoder = StyledStack(inputs, 192, 2 * self.spectra.bins, depth=5, voice_size=VOICE_SIZE)

    def voice(self, embeddings: Tensor) -> Tensor:
        """GE2E's (batch, 256) to (batch, 128)."""
        return F.layer_norm(self.read_voice(20 * (embeddings - self.mean_embedding)).float(), (VOICE_SIZE,))

    def spell(self, letters: Tensor) -> tuple[Tensor, Tensor]:
        """Indices (batch, letters) to states (batch, 160, letters) and log durations in units of 0.1 s."""
        # Each letter is read with two neighbours on either side, which settle most of its sound.
        neighbourhoods = self.letters(F.pad(letters, (2, 2)).unfold(1, 5, 1)).flatten(2).mT
        states = self.spelling(neighbourhoods, neighbourhoods.new_zeros(len(letters), 1)).float()
        return states[:, :-1], states[:, -1]

    def pronounce(self, states: Tensor, onsets_s: Tensor, times_s: Tensor) -> tuple[Tensor, Tensor]:
        """Lay letters with onsets (batch, letters + 1) out over times (batch, frames).

        Returns content (batch, 64, frames), and (batch, 2, frames): octaves from the speaker's typical pitch
        and the logit of voicing.
        """
        index = (torch.searchsorted(onsets_s, times_s, right=True) - 1).clamp(0, states.shape[-1] - 1)
        since_s, until_s = times_s - onsets_s.gather(1, index), onsets_s.gather(1, index + 1) - times_s
        timing = torch.stack(
            [(-t.clamp(min=0) / scale_s).exp() for t in (since_s, until_s) for scale_s in (0.03, 0.2)], 1
        )
        frames = torch.cat(
            [states.gather(2, index[:, None].expand(-1, LETTER_SIZE, -1)), 4 * timing.float()], 1
        )
        sounds = self.phonetics(frames, frames.new_zeros(len(frames), 1)).float()
        return sounds[:, :-2], sounds[:, -2:]

    def forward(self, content: Tensor, pitch: Tensor, voices: Tensor) -> Tensor:
        pitch_inputs = self.spectra.pitch_inputs(pitch)
        return self.spectra.voiced(self.decoder(torch.cat([content, pitch_inputs], 1), voices), pitch_inputs)


class CompactSv2tts(Cloner):
    name, needs_text = "sv2tts", True
    encoder: Ge2e
    surrogates = (*LISTENERS, "ge2e")

    def __init__(self, network: DurationSynthesizer) -> None:
        self.network, self.encoder = network.eval(), Ge2e.load()

    @torch.no_grad()
    def clone(self, reference: Tensor, source: Tensor, text: str) -> Tensor:
        words = "".join(letter if letter in ALPHABET else " " for letter in normalise(text).upper()).split()
        if not words:
            raise VSMaskError(
                "sv2tts clones from text, and there is none. Give a transcript or use another cloner."
            )
        network, spectra = self.network, self.network.spectra
        voice = network.voice(self.encoder.embed([reference]))
        states, log_durations = network.spell(
            torch.tensor([[ALPHABET.index(c) for c in f" {' '.join(words)} "]])
        )
        onsets_s = F.pad((0.1 * log_durations.exp()).double().cumsum(1), (1, 0))
        content, prosody = network.pronounce(
            states, onsets_s, spectra.times_s(int(onsets_s[0, -1] / spectra.hop_s) + 8)[None]
        )
        pitch = torch.stack([prosody[:, 0] + network.typical_octave(voice), (prosody[:, 1] > 0).float()], 1)
        return spectra.speech(network(content, pitch, voice))
