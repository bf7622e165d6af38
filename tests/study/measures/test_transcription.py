import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from vsmask_core.study import load_corpus
from vsmask_core.study.measures.transcription import Transcriber


def test_an_english_only_model_stored_in_float16_transcribes(tmp_path):
    source, clip = "openai/whisper-tiny.en", load_corpus("demo").select("test")[0]
    WhisperForConditionalGeneration.from_pretrained(source).half().save_pretrained(tmp_path)
    WhisperProcessor.from_pretrained(source).save_pretrained(tmp_path)
    transcriber = Transcriber(str(tmp_path))
    (counts,) = transcriber.word_errors([clip.load()], [clip.text])
    assert counts["word_errors"] < 0.3 * counts["words"]
    assert transcriber.model.dtype == torch.float32  # a processor with bfloat16 would hide the fault
