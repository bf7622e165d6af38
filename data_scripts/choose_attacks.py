"""Try settings of the informed attacks on the development speakers.

python -m data_scripts.choose_attacks {refits,purifier,equalisers} LIBRISPEECH_FOLDER
"""

import argparse
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from vsmask_core.cloners.registry import load_cloner
from vsmask_core.method.settings import OPPOSITE, preset
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study.attacks.base import Attack
from vsmask_core.study.attacks.equaliser import Reequaliser
from vsmask_core.study.attacks.pretrained import PretrainedPurifier
from vsmask_core.study.attacks.refitting import Refit
from vsmask_core.study.bench import NO_ATTACK, Bench
from vsmask_core.study.corpus import Corpus, librispeech
from vsmask_core.study.defences.roster import Roster
from vsmask_core.training.refit import SHORT_REFIT

#: CAM++'s threshold on the victims. The development speech is lossy, so it sets none of its own.
THRESHOLD = 0.323
#: A speaker's clips take these roles in turn.
ROLES = ("defender", "test", "defender", "enrol")
CLIPS = 4
REFITS = {
    "gentle": [replace(SHORT_REFIT, quality_weight=0.25)],
    "short": [SHORT_REFIT],
    "short, at 10 dB": [replace(SHORT_REFIT, strength_db=10)],
    "short, at 25 dB": [replace(SHORT_REFIT, strength_db=25)],
    "short, twice": [SHORT_REFIT] * 2,
    "full": [preset("live", **OPPOSITE)],
    "the default's loss": [preset("live", quality_weight=0.1, steps=100)],
}


def development_bench(folder: Path, speakers: int) -> Bench:
    corpus = librispeech(folder)
    clips = tuple(
        replace(clip, role=ROLES[number % len(ROLES)])
        for speaker in corpus.speakers("development")
        for number, clip in enumerate(corpus.select("development", speaker)[:32])
    )
    return Bench(Corpus("development", clips), load_encoder("campplus"), speakers=speakers, clips=CLIPS)


def candidates(family: str) -> Iterator[tuple[str, Attack]]:
    if family == "refits":
        yield from ((label, Refit(rounds)) for label, rounds in REFITS.items())
    elif family == "purifier":
        yield from ((f"overshoot {share}", PretrainedPurifier(share)) for share in (1.0, 1.25, 1.5))
    else:
        for limit_db, smoothing_s in ((3, 0.04), (math.inf, 0.04), (math.inf, 0)):
            for pauses in (False, True):
                yield f"{limit_db} dB, {smoothing_s} s, {pauses=}", Reequaliser(smoothing_s, limit_db, pauses)


def attack_rows(bench: Bench, family: str) -> Iterator[str]:
    cloner, defence = load_cloner("knn_frames"), Roster().vsmask("live")
    for label, attack in (("none", NO_ATTACK), *candidates(family)):
        scores = bench.trials(cloner, defence, attack)["score"]
        yield f"{label}: mean {scores.mean():.3f}, {(scores > THRESHOLD).sum()} of {len(scores)} accepted"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("family", choices=["refits", "purifier", "equalisers"])
    parser.add_argument("corpus", type=Path, help="a folder that holds LibriSpeech")
    parser.add_argument("--speakers", type=int, default=0, help="default: all")
    args = parser.parse_args()
    bench = development_bench(args.corpus, args.speakers)
    for row in attack_rows(bench, args.family):
        print(row, flush=True)


if __name__ == "__main__":
    main()
