import numpy as np
import pytest
import soundfile as sf
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import resample, resample_poly

from tests.recordings import load
from vsmask_core.app.files import protect
from vsmask_core.app.true_peak import TruePeakLimiter
from vsmask_core.study.corpus import demo_voices


def true_peak_db(audio):
    return 20 * np.log10(np.abs(resample_poly(audio, 8, 1, window=("kaiser", 8))).max())


def limited(raw, protected, cuts=()):
    limiter = TruePeakLimiter(48_000, raw.shape[1], lossy=False)
    parts = list(zip(np.split(raw, cuts), np.split(protected, cuts), strict=True))
    outputs = [limiter.feed(*part, last=part is parts[-1]) for part in parts]
    return [np.concatenate(side) for side in zip(*outputs, strict=True)]


@given(st.integers(1, 3_000), st.lists(st.integers(0, 3_000), max_size=5), st.floats(0.1, 3))
def test_the_limiter_holds_its_ceiling_however_the_audio_is_cut(count, cuts, gain):
    noise = resample(np.random.default_rng(count).uniform(-0.4, 0.4, (2_400, 2)), 3_000)
    raw = noise[:count].astype(np.float32)
    same, output = limited(raw, gain * raw, sorted(cuts))
    np.testing.assert_array_equal(same, raw)
    np.testing.assert_allclose(output, limited(raw, gain * raw)[1], atol=1e-6)
    assert true_peak_db(output) <= -1
    if true_peak_db(gain * raw) < -1.5:
        np.testing.assert_array_equal(output, gain * raw)


@pytest.mark.parametrize("suffix", [".wav", ".mp3", ".m4a"])
@pytest.mark.parametrize("master_db", [-1.5, -0.2])
def test_a_master_keeps_its_true_peak(make_profile, tmp_path, master_db, suffix):
    speech = resample_poly(demo_voices().select("test", "george")[0].load().numpy()[:48_000], 3, 1)
    squeezed = np.tanh(4 * speech / np.abs(speech).max())
    sf.write(
        tmp_path / "a.wav", squeezed * 10 ** ((master_db - true_peak_db(squeezed)) / 20), 48_000, "FLOAT"
    )
    [target] = protect(tmp_path / "a.wav", tmp_path / f"b{suffix}", make_profile(), seed=0, progress=False)
    ceiling_db = max(master_db, -1)
    assert ceiling_db - 1.5 < true_peak_db(load(target)[0]) <= ceiling_db
