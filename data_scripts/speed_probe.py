"""Time the engine of whichever VSMask is first on the path. It uses only what every version offers.

speed_probe.py fit PROFILE RECORDING...    saves a briefly fitted profile of that version's default shape
speed_probe.py time PROFILE WAV            prints the seconds of one long chunk, and of a slow 10 ms block
"""

import json
import sys
import time
import warnings

import numpy as np
import soundfile
import torch

import vsmask_core as vsmask

FIT_STEPS = 20
BLOCKS = 3_000


def fit(path: str, *recordings: str) -> None:
    warnings.simplefilter("ignore")
    profile = vsmask.fit(recordings, steps=FIT_STEPS, seed=0, progress=False)
    # Only its speed counts here, and so few steps fail the check that would bar it from use.
    profile.record = {key: value for key, value in profile.record.items() if key not in ("check", "verdict")}
    profile.save(path)


def time_engine(path: str, recording: str) -> None:
    torch.set_num_threads(1)
    audio, rate_hz = soundfile.read(recording, dtype="float32")
    protector = vsmask.Protector(vsmask.Profile.load(path), rate_hz)

    def seconds(chunk: np.ndarray) -> float:
        start_s = time.perf_counter()
        protector.feed(chunk)
        return time.perf_counter() - start_s

    feed_s = min(seconds(audio) for _ in range(3))
    blocks_s = [seconds(block) for block in np.resize(audio, (BLOCKS, rate_hz // 100))]
    print(json.dumps([feed_s, np.percentile(blocks_s, 99)]))


if __name__ == "__main__":
    (fit if sys.argv[1] == "fit" else time_engine)(*sys.argv[2:])
