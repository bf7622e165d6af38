import tracemalloc

import numpy as np
import soundfile as sf
import torch
from hypothesis import given
from hypothesis import strategies as st

from vsmask_core.media.audio import read_speech
from vsmask_core.media.sampling import read_spread, spread

RATE_HZ = 16_000


def syllables(duration_s, pitch_hz):
    times_s = np.arange(duration_s * RATE_HZ) / RATE_HZ
    return 0.2 * np.sin(2 * np.pi * pitch_hz * times_s) * np.sin(2 * np.pi * times_s) ** 2


@given(st.integers(0, 3_000), st.integers(2, 50))
def test_spread_covers_any_number_of_items_evenly(total, count):
    chosen, found = spread(iter(range(total)), count)
    assert (found, len(chosen), len(set(chosen))) == (total, min(total, count), min(total, count))
    assert np.diff([-1, *chosen, total]).max() <= 1 + 2 * total / (count - 1)


def test_recordings_within_the_limit_come_whole(tmp_path):
    paths = [tmp_path / "a.wav", tmp_path / "b.wav"]
    sf.write(
        paths[0], np.c_[syllables(12, 200), syllables(12, 300) * np.linspace(0, 2, 12 * RATE_HZ)], RATE_HZ
    )
    sf.write(paths[1], np.zeros(999), RATE_HZ)
    for clip, path in zip(read_spread(paths, 15), paths, strict=True):
        assert torch.equal(clip, read_speech(path))


def test_long_recordings_give_speech_from_all_over_in_little_memory(tmp_path):
    paths = [tmp_path / "a.wav", tmp_path / "b.wav"]
    sf.write(paths[0], np.r_[np.zeros(100 * RATE_HZ), syllables(100, 200), syllables(100, 300)], RATE_HZ)
    sf.write(paths[1], syllables(100, 400), RATE_HZ)
    tracemalloc.start()
    clips = read_spread(paths, 15)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [len(clip) / RATE_HZ for clip in clips] == [10, 5]
    assert (torch.fft.rfft(torch.cat(clips).view(3, -1)).abs().argmax(1) / 5).tolist() == [200, 300, 400]
    assert peak_bytes < 400 * RATE_HZ * 4 / 3
