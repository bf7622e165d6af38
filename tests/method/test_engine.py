from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vsmask_core.errors import VSMaskError
from vsmask_core.method.engine import Engine
from vsmask_core.method.peaks import CEILING
from vsmask_core.method.profile import Profile
from vsmask_core.method.protector import Protector

ROUNDING = 2e-5  # under one step of 16-bit audio
PRESETS = [
    {"name": "live"},
    {"name": "paper", "width": 2},
    {"name": "paper", "width": 2, "window_s": 0.1, "gap_s": 0.0, "emit_s": 0.33},
]
seeds = st.integers(0, 2**31)
rates = st.sampled_from([8_000, 16_000, 22_050, 48_000])


def babble(samples, seed=0, level=0.03):
    """Noise whose level and colour keep changing."""
    random = np.random.default_rng(seed)
    noise = random.standard_normal(samples + 1)
    wobble = np.interp(np.arange(samples), np.linspace(0, samples, 30), random.uniform(-1, 1, 30))
    return (level * (1.1 + wobble[::-1]) * (noise[1:] + wobble * noise[:-1])).astype(np.float32)


def gains_db(profile, audio):
    engine = Engine(profile, 16_000)
    with torch.no_grad():
        return engine.step(torch.from_numpy(audio)[None], engine.start(1, seed=0))[1][0]


@pytest.fixture(scope="module", params=PRESETS, ids=["live", "paper", "paper-short"])
def profile(request, make_profile):
    return make_profile(**request.param)


@given(seed=seeds, rate_hz=rates, share=st.floats(0.01, 0.99))
def test_future_input_leaves_past_output_unchanged(profile, seed, rate_hz, share):
    audio = babble(int(2.5 * rate_hz), seed)
    cut = int(share * len(audio))
    changed = np.concatenate([audio[:cut], babble(len(audio) - cut, seed + 1, level=0.5)])
    first, second = (Protector(profile, rate_hz, seed=1).feed(x) for x in (audio, changed))
    np.testing.assert_allclose(first[:cut], second[:cut], atol=ROUNDING)
    assert np.abs(first[cut:] - second[cut:]).max() > 0.01


@given(seed=seeds, rate_hz=rates, level=st.sampled_from([0.03, 0.4]))
def test_any_chunking_gives_the_same_output(profile, seed, rate_hz, level):
    audio = babble(int(2.6 * rate_hz), seed, level)
    sizes = np.random.default_rng(seed).choice([0, 1, 7, rate_hz // 100, 333, rate_hz // 2], 40)
    chunks = np.split(audio, np.cumsum(sizes))
    protector = Protector(profile, rate_hz, seed=1)
    pieces = [protector.feed(chunk) for chunk in chunks]
    assert [len(piece) for piece in pieces] == [len(chunk) for chunk in chunks]
    whole = Protector(profile, rate_hz, seed=1).feed(audio)
    np.testing.assert_allclose(np.concatenate(pieces), whole, atol=ROUNDING * level / 0.03)


@pytest.mark.parametrize("samples", [160 * 192, 160 * 192 + 1, 160 * 193, 160 * 801 + 7])
def test_the_pieces_of_a_long_chunk_join_as_short_chunks_do(make_profile, samples):
    audio, profile = np.stack([babble(samples, 1, 0.2), babble(samples, 2)], 1), make_profile(width=8)
    whole, parted = (Protector(profile, 16_000, 2, seed=1) for _ in range(2))
    for _ in range(2):
        expected = np.concatenate([parted.feed(chunk) for chunk in np.array_split(audio, 17)])
        np.testing.assert_allclose(whole.feed(audio), expected, atol=ROUNDING)


@pytest.mark.parametrize("rate_hz", [16_000, 44_100])
def test_a_released_profile_gives_the_audio_that_it_gave_then(rate_hz):
    released, times_s = Path(__file__).parents[1] / "released", np.arange(5 * rate_hz) / rate_hz
    audio = np.random.RandomState(0).standard_normal(len(times_s)) * (0.11 + 0.1 * np.sin(9 * times_s))
    protected = Protector(Profile.load(released / "engine.vsmask"), rate_hz, seed=3, allow_failed=True).feed(
        audio
    )
    np.testing.assert_allclose(
        protected[::101], np.load(released / "engine.npz")[str(rate_hz)], atol=ROUNDING
    )


def test_streaming_equals_the_differentiable_batch_that_training_sees(profile):
    batch = np.stack([babble(40_000, seed) for seed in range(3)])
    engine = Engine(profile, 16_000)
    trained, _, _ = engine.step(torch.from_numpy(batch), engine.start(3, seed=5))
    assert all(
        g.abs().sum() > 0 for g in torch.autograd.grad(trained.square().sum(), list(profile.parameters()))
    )
    protector = Protector(profile, 16_000, seed=5)
    streamed = np.concatenate([protector.feed(block) for block in np.split(batch[1], 250)])
    np.testing.assert_allclose(streamed, trained[1].detach(), atol=ROUNDING)


@pytest.mark.parametrize(("window_s", "gap_s", "emit_s"), [(1.25, 0.4, 0.4), (0.7, 0.15, 0.2)])
def test_paper_preset_hears_its_window_and_not_the_gap(make_profile, window_s, gap_s, emit_s):
    profile = make_profile("paper", width=2, window_s=window_s, gap_s=gap_s, emit_s=emit_s)
    audio = babble(64_000)
    start_block = round(100 * (window_s + gap_s + 2 * emit_s))
    segment = slice(start_block - 1, start_block - 1 + round(100 * emit_s))  # row i sets block i + 1
    gap_start = 160 * (start_block - round(100 * gap_s))

    def segment_gains(changed_from):
        changed = np.concatenate([audio[:changed_from], babble(64_000 - changed_from, seed=9, level=0.3)])
        return gains_db(profile, changed)[segment]

    original = gains_db(profile, audio)[segment]
    torch.testing.assert_close(segment_gains(gap_start), original, atol=1e-4, rtol=0)
    assert (segment_gains(gap_start - 160) - original).abs().max() > 1e-2


def test_live_preset_reacts_in_the_next_block(make_profile):
    audio = babble(3200)
    changed = np.concatenate([audio[:1600], babble(1600, seed=3, level=0.3)])
    difference = (gains_db(make_profile(), audio) - gains_db(make_profile(), changed)).abs().amax(1)
    assert difference[:10].max() < 1e-4 < 0.1 < difference[10]


@pytest.mark.parametrize("samples", [8, 160, 800, 16_000])
def test_short_clips_are_filtered_from_the_start(profile, samples):
    audio = babble(16_000)[:samples]
    protected = Protector(profile, 16_000, seed=0).feed(audio)
    assert np.linalg.norm(protected - audio) > 0.01 * np.linalg.norm(audio)


def test_gains_do_not_depend_on_the_level(profile):
    audio = babble(48_000)
    torch.testing.assert_close(gains_db(profile, audio), gains_db(profile, audio / 64), atol=0.01, rtol=0)


def test_silence_stays_silence(profile):
    assert not Protector(profile, 44_100).feed(np.zeros(100_000)).any()


@given(seed=seeds, level=st.floats(0.5, 20))
def test_loud_input_never_clips_and_the_limiter_recovers(make_profile, seed, level):
    quiet = babble(48_000, seed, 0.01)
    loud = np.concatenate([babble(4_000, seed, level), quiet])
    protected, linear = (Protector(make_profile(), 16_000, seed=0).feed(x) for x in (loud, loud / 1024))
    assert np.abs(protected).max() == pytest.approx(CEILING, abs=1e-5)
    np.testing.assert_allclose(protected[-4_000:], 1024 * linear[-4_000:], atol=1e-4)


def test_every_channel_is_protected_when_one_is_silent_or_two_cancel(profile):
    audio = babble(32_000)
    alone = Protector(profile, 16_000, seed=2).feed(audio)
    together = Protector(profile, 16_000, 3, seed=2).feed(np.stack([0 * audio, audio, -audio], 1))
    np.testing.assert_allclose(together, np.stack([0 * alone, alone, -alone], 1), atol=ROUNDING)


def test_randomness_is_fresh_unless_seeded(profile):
    audio = babble(8_000)
    first, second, third, fourth = (
        Protector(profile, 16_000, seed=s).feed(audio) for s in (None, None, 4, 4)
    )
    assert np.abs(first - second).max() > 1e-4
    assert np.array_equal(third, fourth)


@pytest.mark.parametrize(
    ("chunk", "cause"),
    [
        (np.array([0.0, np.nan]), "NaN"),
        (np.array([1e30]), "large"),
        (np.zeros(10, np.int16), "int16"),
        (np.zeros((2, 10)), "shape"),
    ],
)
def test_bad_chunks_are_refused_and_the_stream_goes_on(make_profile, chunk, cause):
    protector = Protector(make_profile(), 16_000, seed=0)
    with pytest.raises(VSMaskError, match=cause):
        protector.feed(chunk)
    audio = babble(1_000)
    assert np.array_equal(protector.feed(audio), Protector(make_profile(), 16_000, seed=0).feed(audio))
