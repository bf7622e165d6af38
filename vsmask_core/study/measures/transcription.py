"""Intelligibility, as the share of words that Whisper gets wrong."""

from collections.abc import Sequence
from functools import partial

import jiwer
import pandas as pd
import torch
from torch import Tensor

from vsmask_core.cloners.base import Cloner
from vsmask_core.compute import mixed_precision
from vsmask_core.errors import VSMaskError
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.study.bench import RAW, Bench
from vsmask_core.study.cache import digest, fingerprint, remembered
from vsmask_core.study.defences import Defence

WHISPER = "openai/whisper-base"
WINDOW_S = 30
BATCH_SIZE = 12


class Transcriber:
    def __init__(self, source: str = WHISPER) -> None:
        """`source` is a hub id or a folder."""
        from transformers import WhisperForConditionalGeneration, WhisperProcessor, logging
        from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            self.model = WhisperForConditionalGeneration.from_pretrained(source, dtype=torch.float32).eval()
            self.processor = WhisperProcessor.from_pretrained(source)
        except OSError as error:
            raise VSMaskError(
                f"Could not load {source}. Check the connection to huggingface.co, give its folder, or "
                "give an empty name to leave out word error rates."
            ) from error
        # A model that was saved again, as after fine-tuning, has lost its list of British spellings.
        self.normalise = EnglishTextNormalizer(self.processor.tokenizer.english_spelling_normalizer or {})
        self.name, self.print = source, digest(fingerprint(code=__name__), self.model)

    @torch.no_grad()
    def _transcribe(self, clips: Sequence[Tensor]) -> list[str]:
        longest_s = max(len(clip) for clip in clips) / FIT_RATE_HZ
        inputs = self.processor(
            [clip.numpy() for clip in clips], sampling_rate=FIT_RATE_HZ, return_tensors="pt"
        )
        # The models that know only English refuse to be told the language.
        language = "en" if getattr(self.model.generation_config, "is_multilingual", True) else None
        # Whisper can repeat itself without end on garbled speech; nobody says six tokens a second.
        with mixed_precision(self.model.device):
            tokens = self.model.generate(
                inputs.input_features, language=language, max_new_tokens=10 + int(6 * longest_s)
            )
        return self.processor.batch_decode(tokens, skip_special_tokens=True)

    def word_errors(self, clips: Sequence[Tensor], texts: Sequence[str]) -> list[dict[str, int]]:
        """For each 16 kHz clip of up to 30 s: the `words` of its text and its transcript's `word_errors`."""
        heard: list[str] = []
        for start in range(0, len(clips), BATCH_SIZE):
            batch = list(clips[start : start + BATCH_SIZE])
            heard += remembered("transcripts", self.print, batch, partial(self._transcribe, batch))
        counts = []
        for text, transcript in zip(texts, heard, strict=True):
            edits = jiwer.process_words(self.normalise(text), self.normalise(transcript))
            wrong = edits.substitutions + edits.deletions
            counts.append({"words": edits.hits + wrong, "word_errors": wrong + edits.insertions})
        return counts

    def rows(self, bench: Bench, cloner: Cloner | None, defence: Defence = RAW) -> pd.DataFrame:
        """The word errors of each clone, or without a cloner of each protected clip.

        Clips without a transcript, or too long for Whisper, get no row.
        """
        rows, clips, texts = [], [], []
        labels = {"method": defence.name, "cloner": cloner.name if cloner else "none"}
        for clip, audio in zip(bench.clips, bench.clones(cloner, defence), strict=True):
            text = (bench.source(clip) if cloner else clip).text
            if text and len(audio) <= WINDOW_S * FIT_RATE_HZ:
                rows.append({"speaker": clip.speaker, "clip": clip.id} | labels)
                clips.append(audio)
                texts.append(text)
        counted = [row | counts for row, counts in zip(rows, self.word_errors(clips, texts), strict=True)]
        return pd.DataFrame(counted, columns=["speaker", "clip", *labels, "words", "word_errors"])
