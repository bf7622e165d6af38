"""Store the background speakers' embeddings, from which a fit blends its secret target.

python -m data_scripts.store_voices LIBRISPEECH_FOLDER
"""

import argparse
from pathlib import Path

import torch
from torch import nn
from tqdm import tqdm

from vsmask_core.method.settings import FIT_RATE_HZ, preset
from vsmask_core.shipped import save_weights, shipped_path
from vsmask_core.study.corpus import Corpus, librispeech
from vsmask_core.training.fitting import join_speech, surrogates
from vsmask_core.training.loss import at_speed, speeds
from vsmask_core.training.objective import centroids
from vsmask_core.training.targets import FILE

LEAST_S, MOST_S = 9, 12


def store_voices(corpus: Corpus, path: Path) -> None:
    encoders, heard_at = surrogates(), speeds(preset().speed_spread)
    voices, sexes = [], []
    for speaker in tqdm(corpus.speakers("background"), disable=None):
        clips = corpus.select("background", speaker)[:3]
        speech = join_speech(clip.load() for clip in clips)[: MOST_S * FIT_RATE_HZ]
        if len(speech) >= LEAST_S * FIT_RATE_HZ:
            heard = (centroids([*encoders.values()], at_speed(speech, speed)) for speed in heard_at)
            voices.append(torch.stack([torch.stack(each) for each in heard]))
            sexes.append(clips[0].sex)
    by_encoder = nn.ParameterDict(dict(zip(encoders, torch.stack(voices).unbind(2), strict=True)))
    save_weights(path, by_encoder, {"speeds": heard_at, "sexes": "".join(sexes)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path, help="a folder that holds LibriSpeech")
    store_voices(librispeech(parser.parse_args().corpus), shipped_path(FILE))


if __name__ == "__main__":
    main()
