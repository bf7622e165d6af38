"""Measure `protect` with several profiles on made-up conversations of the development speakers.

python -m data_scripts.episodes LIBRISPEECH --verifier campplus --keep episodes/
"""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import torch
from torch import Tensor

import vsmask_core as vsmask
from vsmask_core.app.cast import Cast
from vsmask_core.app.overhearing import FRAME_SAMPLES
from vsmask_core.app.turns import find_turns
from vsmask_core.cloners.registry import load_cloner
from vsmask_core.media.audio import read_speech
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study.corpus import Corpus, librispeech
from vsmask_core.study.measures.judge import Judge
from vsmask_core.study.measures.quality import quality_scores
from vsmask_core.training.fitting import join_speech

#: Two men, two women, and one of each.
PAIRS = (("1188", "2300"), ("1284", "2094"), ("5639", "3575"))
FIT_S, ENROL_S, TALK_S, REFERENCE_S = 120, 30, 100, 6
TURN_S, GAP_S, LEVEL_DB = (0.7, 10), (-0.3, 0.6), 3
#: Whose sentences the clones say. This speaker is in no pair.
SOURCE = "2961"


@dataclass(frozen=True)
class Turn:
    speaker: int
    start: int
    speech: Tensor

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + len(self.speech))


def material(corpus: Corpus, speaker: str) -> tuple[Tensor, Tensor, Tensor]:
    """Speech to fit on, to enrol on and to talk with, which do not overlap: (samples,) each."""
    speech = join_speech(clip.load() for clip in corpus.select("development", speaker))
    fitted, enrolled, rest = speech.tensor_split([FIT_S * FIT_RATE_HZ, (FIT_S + ENROL_S) * FIT_RATE_HZ])
    return fitted, enrolled, rest


def converse(voices: Sequence[Tensor], duration_s: float, seed: int) -> tuple[Tensor, list[Turn]]:
    """The speakers take turns in one track, (samples,). Many turns are short, and a third overlap."""
    random, left, turns, position = np.random.default_rng(seed), list(voices), [], 0
    gains = 10 ** (random.uniform(-LEVEL_DB, LEVEL_DB, len(voices)) / 20)
    for speaker in cycle(range(len(voices))):
        if position > duration_s * FIT_RATE_HZ:
            break
        # A turn ends at the quietest moment of the half second after its drawn length.
        length = round(FIT_RATE_HZ * np.exp(random.uniform(*np.log(TURN_S))))
        frames = left[speaker][length : length + 10 * FRAME_SAMPLES].view(10, -1)
        length += FRAME_SAMPLES * int(frames.std(1).argmin()) + FRAME_SAMPLES // 2
        turns.append(Turn(speaker, position, float(gains[speaker]) * left[speaker][:length]))
        left[speaker] = left[speaker][length:]
        position += length + round(FIT_RATE_HZ * random.uniform(*GAP_S))
    track = torch.zeros(turns[-1].span.stop)
    for turn in turns:
        track[turn.span] += turn.speech
    return track, turns


def misassigned(turns: Sequence[Turn], speakers: np.ndarray) -> float:
    """The share of the speech's energy that got another's profile, given each frame's speaker."""
    given = torch.from_numpy(speakers).repeat_interleave(FRAME_SAMPLES)
    wrong = sum(turn.speech[given[turn.span] != turn.speaker].square().sum() for turn in turns)
    return float(wrong / sum(turn.speech.square().sum() for turn in turns))


def references(track: Tensor, turns: Sequence[Turn]) -> Tensor:
    """What an attacker who knows the turns cuts out, (references, samples). The shortest turns come first."""
    speech = torch.cat([track[turn.span] for turn in sorted(turns, key=lambda turn: len(turn.speech))])
    return speech.unfold(0, REFERENCE_S * FIT_RATE_HZ, REFERENCE_S * FIT_RATE_HZ)


def written(path: Path, audio: Tensor) -> Path:
    soundfile.write(path, audio.numpy(), FIT_RATE_HZ, "FLOAT")
    return path


def trials(corpus: Corpus, verifier_name: str, folder: Path) -> Iterator[dict[str, object]]:
    verifier, cloner = load_encoder(verifier_name), load_cloner("knn_frames")
    threshold = Judge(corpus, verifier).calibration.threshold
    sentences = material(corpus, SOURCE)[2].split(4 * FIT_RATE_HZ)
    for seed, pair in enumerate(PAIRS):
        fitted, enrolled, voices = zip(*(material(corpus, speaker) for speaker in pair), strict=True)
        profiles = [folder / f"{speaker}.vsmask" for speaker in pair]
        for speech, profile in zip(fitted, profiles, strict=True):
            if not profile.exists():
                vsmask.fit(written(profile.with_suffix(".wav"), speech), seed=0).save(profile)
        raw, turns = converse(voices, TALK_S, seed)
        source = written(folder / f"talk-{seed}.wav", raw)
        wrong = misassigned(turns, find_turns(source, Cast.of(profiles).voices())[0].speakers)
        print(f"{' and '.join(pair)}: {len(turns)} turns, {wrong:.1%} of the energy with the other's profile")

        def protected(*chosen: Path, source: Path = source) -> Tensor:
            target = folder / "protected.wav"
            vsmask.protect(source, target, chosen, seed=0, overwrite=True, allow_failed=True, progress=False)
            return read_speech(target)

        both, alone = protected(*profiles), [protected(profile) for profile in profiles]
        for index, speaker in enumerate(pair):
            own = [turn for turn in turns if turn.speaker == index]
            enrolment = verifier.enrol(enrolled[index].split(REFERENCE_S * FIT_RATE_HZ))
            tracks = {
                "Unprotected": raw,
                "The other speaker's profile": alone[1 - index],
                "The speaker's own profile": alone[index],
                "Both, by turns": both,
            }
            for name, track in tracks.items():
                cuts = zip(references(raw, own), references(track, own), sentences, strict=False)
                for before, reference, sentence in cuts:
                    score = float(verifier.embed([cloner.clone(reference, sentence, "")])[0] @ enrolment)
                    stoi = quality_scores(before, reference)["stoi"]
                    yield {
                        "track": name,
                        "speaker": speaker,
                        "score": score,
                        "accepted": score > threshold,
                        "stoi": stoi,
                    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path, help="a folder that holds LibriSpeech")
    parser.add_argument("--verifier", default="campplus", help="default: %(default)s")
    parser.add_argument("--keep", type=Path, help="a folder for the audio and the profiles, which are reused")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        folder = args.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        rows = pd.DataFrame(trials(librispeech(args.corpus), args.verifier, folder))
    columns = {"clones": ("score", "size"), "accepted": ("accepted", "sum")}
    columns |= {"score": ("score", "mean"), "stoi": ("stoi", "mean")}
    for by in (["track", "speaker"], ["track"]):
        print(
            rows.groupby(by, sort=False).agg(**columns).round(2).reset_index().to_markdown(index=False),
            end="\n\n",
        )


if __name__ == "__main__":
    main()
