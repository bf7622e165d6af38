"""Try settings of the rivals on the development speakers.

python -m data_scripts.choose_rivals {livemask,enkidu,formant} LIBRISPEECH_FOLDER
"""

import argparse
from pathlib import Path

from data_scripts.choose_attacks import THRESHOLD, development_bench
from vsmask_core.cloners.registry import load_cloner
from vsmask_core.study.rivals import Enkidu, Formant, LiveMask
from vsmask_core.study.rivals.base import Rival

#: The first of each is as near to its description as we could make it.
CANDIDATES: dict[str, list[Rival]] = {
    "livemask": [
        LiveMask(bound=0.1, log_mel=False, push_weight=1, speed_spread=0),
        LiveMask(bound=0.1, log_mel=True, push_weight=1, speed_spread=0),
        LiveMask(bound=0.02, log_mel=False, push_weight=1, speed_spread=0),
        LiveMask(bound=0.1, log_mel=False, push_weight=30, speed_spread=0.19),
    ],
    "enkidu": [
        Enkidu(embedding_weight=1e3, from_centroid=False, wiener=True),
        Enkidu(embedding_weight=1e4, from_centroid=False, wiener=True),
        Enkidu(embedding_weight=1e4, from_centroid=True, wiener=True),
        Enkidu(embedding_weight=1e4, from_centroid=True, wiener=False),
    ],
    "formant": [Formant(ratio, pitch_power) for ratio in (1.12, 1 / 1.12) for pitch_power in (0, 2)],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rival", choices=CANDIDATES)
    parser.add_argument("corpus", type=Path, help="a folder that holds LibriSpeech")
    parser.add_argument("--speakers", type=int, default=3, help="0 for all; default: %(default)s")
    args = parser.parse_args()
    bench, cloner = development_bench(args.corpus, args.speakers), load_cloner("knn_frames")
    for rival in CANDIDATES[args.rival]:
        scores, quality = bench.trials(cloner, rival)["score"], bench.quality(rival)
        print(
            f"{rival}: mean {scores.mean():.3f}, {(scores > THRESHOLD).sum()} of {len(scores)} accepted, "
            f"STOI {quality['stoi'].mean():.3f}, PESQ {quality['pesq'].mean():.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
