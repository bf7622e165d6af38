"""Intelligibility, as the share of words that Whisper gets wrong."""

from collections.abc import Sequence
from functools import partial

import jiwer
import torch
from torch import Tensor

from vsmask_core.compute import mixed_precision
from vsmask_core.errors import VSMaskError
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.study.cache import fingerprint, remembered

WINDOW_S = 30
BATCH_SIZE = 12


class Transcriber:
    def __init__(self, source: str = "openai/whisper-base") -> None:
        """`source` is a hub id or a folder."""
        from transformers import WhisperForConditionalGeneration, WhisperProcessor, logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            self.model = WhisperForConditionalGeneration.from_pretrained(source).eval()
            self.name = source
            self.print = fingerprint(self)
            self.processor = WhisperProcessor.from_pretrained(source)
        except OSError as error:
            raise VSMaskError(
                f"Could not load {source}. Check the connection to huggingface.co, or give its folder."
            ) from error

    @torch.no_grad()
    def _transcribe(self, clips: Sequence[Tensor]) -> list[str]:
        longest_s = max(len(clip) for clip in clips) / FIT_RATE_HZ
        inputs = self.processor(
            [clip.numpy() for clip in clips], sampling_rate=FIT_RATE_HZ, return_tensors="pt"
        )
        # Whisper can repeat itself without end on garbled speech; nobody says six tokens a second.
        with mixed_precision(self.model.device):
            tokens = self.model.generate(
                inputs.input_features, language="en", max_new_tokens=10 + int(6 * longest_s)
            )
        return self.processor.batch_decode(tokens, skip_special_tokens=True)

    def word_errors(self, clips: Sequence[Tensor], texts: Sequence[str]) -> list[dict[str, int]]:
        """For each 16 kHz clip of up to 30 s: the `words` of its text and its transcript's `word_errors`."""
        heard: list[str] = []
        for start in range(0, len(clips), BATCH_SIZE):
            batch = list(clips[start : start + BATCH_SIZE])
            heard += remembered("transcripts", self.print, batch, partial(self._transcribe, batch))
        normalise, counts = self.processor.tokenizer.normalize, []
        for text, transcript in zip(texts, heard, strict=True):
            edits = jiwer.process_words(normalise(text), normalise(transcript))
            wrong = edits.substitutions + edits.deletions
            counts.append({"words": edits.hits + wrong, "word_errors": wrong + edits.insertions})
        return counts
