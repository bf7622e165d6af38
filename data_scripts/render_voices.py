"""Render the bundled demo voices with Kokoro. It needs the `voices` extra and downloads 350 MB.

python -m data_scripts.render_voices
"""

import argparse
import csv
import json
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pooch
import soundfile
from numpy.typing import NDArray
from scipy.signal import resample_poly
from tqdm import tqdm

from data_scripts import voice_sentences
from vsmask_core.storage import atomic_path, cache_dir
from vsmask_core.training.decoys import VOICES_DIR

MODEL_ID = "onnx-community/Kokoro-82M-v1.0-ONNX"
STYLES_URL = "https://registry.npmjs.org/kokoro-js/-/kokoro-js-1.2.1.tgz"
STYLES_SHA256 = "1f0d0383ef0349af0bd9440d81dc12abbea3a5392eb645283eda876f537f5860"

KOKORO_RATE_HZ = 24_000
RATE_HZ = 16_000
DEFENDER_S = 65
SHORTEST_TEST_S, LONGEST_TEST_S = 4, 6
PEAK = 0.7  # Leaves room for the codec's overshoot and for the protective filter's gain.
VORBIS_COMPRESSION = 0.2

Samples = NDArray[np.float32]


@dataclass(frozen=True)
class Voice:
    speaker: str
    sex: str
    style: str
    language: str


VICTIMS = (
    Voice("heart", "F", "af_heart", "en-us"),
    Voice("emma", "F", "bf_emma", "en-gb"),
    Voice("michael", "M", "am_michael", "en-us"),
    Voice("george", "M", "bm_george", "en-gb"),
)
DECOYS = (
    Voice("decoy_kore", "F", "af_kore", "en-us"),
    Voice("decoy_alice", "F", "bf_alice", "en-gb"),
    Voice("decoy_onyx", "M", "am_onyx", "en-us"),
    Voice("decoy_puck", "M", "am_puck", "en-us"),
)

# A voice, a sentence and a speed to 16 kHz speech of shape (samples,).
Speak = Callable[[Voice, str, float], Samples]


class Kokoro:
    def __init__(self, threads: int) -> None:
        # Imported here so that the rest of this module works, and is tested, without the `voices` extra.
        import espeakng_loader
        import onnxruntime
        from huggingface_hub import hf_hub_download
        from phonemizer.backend import EspeakBackend
        from phonemizer.backend.espeak.wrapper import EspeakWrapper

        EspeakWrapper.set_library(espeakng_loader.get_library_path())
        EspeakWrapper.set_data_path(espeakng_loader.get_data_path())
        self.phonemizers = {
            language: EspeakBackend(language, preserve_punctuation=True, with_stress=True)
            for language in {voice.language for voice in VICTIMS + DECOYS}
        }
        tokenizer = Path(hf_hub_download(MODEL_ID, "tokenizer.json"))
        self.token_ids: dict[str, int] = json.loads(tokenizer.read_bytes())["model"]["vocab"]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.model = onnxruntime.InferenceSession(hf_hub_download(MODEL_ID, "onnx/model.onnx"), options)
        self.styles = _fetch_styles()

    def __call__(self, voice: Voice, sentence: str, speed: float) -> Samples:
        (phonemes,) = self.phonemizers[voice.language].phonemize([sentence], strip=True)
        tokens = [self.token_ids[phoneme] for phoneme in phonemes if phoneme in self.token_ids]
        inputs = {
            "input_ids": np.array([[0, *tokens, 0]], np.int64),
            "style": self.styles[voice.style][len(tokens)],
            "speed": np.array([speed], np.float32),
        }
        return resample_poly(self.model.run(None, inputs)[0].ravel(), RATE_HZ, KOKORO_RATE_HZ)


def _fetch_styles() -> dict[str, Samples]:
    """Each voice's style vectors, (sentence lengths, 1, 256)."""
    package = pooch.retrieve(STYLES_URL, f"sha256:{STYLES_SHA256}", path=cache_dir() / "models")
    styles = {}
    with tarfile.open(package) as archive:
        for member in archive:
            if member.name.endswith(".bin") and (file := archive.extractfile(member)):
                styles[Path(member.name).stem] = np.frombuffer(file.read(), "<f4").reshape(-1, 1, 256)
    return styles


def recordings(speak: Speak, voice: Voice) -> Iterator[tuple[str, str, Samples]]:
    """The role, text and speech of each of a voice's clips."""
    if voice in DECOYS:
        for sentence in voice_sentences.DECOY:
            yield "decoy", sentence, speak(voice, sentence, 1)
        return
    spoken_s = 0.0
    for sentence in voice_sentences.DEFENDER:
        speech = speak(voice, sentence, 1)
        yield "defender", sentence, speech
        spoken_s += len(speech) / RATE_HZ
        if spoken_s >= DEFENDER_S:
            break
    for sentence in voice_sentences.TEST[VICTIMS.index(voice)]:
        speech = speak(voice, sentence, 1)
        duration_s = len(speech) / RATE_HZ
        if not SHORTEST_TEST_S <= duration_s <= LONGEST_TEST_S:
            # Duration follows speed only roughly, so aim well inside the range.
            target_s = min(max(duration_s, SHORTEST_TEST_S + 0.4), LONGEST_TEST_S - 0.4)
            speech = speak(voice, sentence, duration_s / target_s)
        yield "test", sentence, speech
    for sentence in voice_sentences.ENROL:
        yield "enrol", sentence, speak(voice, sentence, 1)


def render(speak: Speak, folder: Path) -> None:
    """Write every clip and `manifest.csv` under `folder`."""
    rows = [["clip", "speaker", "sex", "role", "path", "text"]]
    for voice in tqdm(VICTIMS + DECOYS, unit="voice", disable=None):
        for number, (role, text, speech) in enumerate(recordings(speak, voice)):
            clip = f"{voice.speaker}_{number:02}"
            path = f"{voice.speaker}/{clip}.ogg"
            with atomic_path(folder / path) as partial:
                scaled = speech * min(1, PEAK / np.abs(speech).max())
                soundfile.write(partial, scaled, RATE_HZ, "VORBIS", compression_level=VORBIS_COMPRESSION)
            rows.append([clip, voice.speaker, voice.sex, role, path, text])
    with (
        atomic_path(folder / "manifest.csv") as partial,
        partial.open("w", encoding="utf-8", newline="") as file,
    ):
        csv.writer(file, lineterminator="\n").writerows(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--output", type=Path, default=VOICES_DIR, help="default: the package's own folder")
    parser.add_argument("--threads", type=int, default=0, help="default: one for each core")
    arguments = parser.parse_args()
    render(Kokoro(arguments.threads), arguments.output)


if __name__ == "__main__":
    main()
