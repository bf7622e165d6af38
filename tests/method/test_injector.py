import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from vsmask_core.method.bands import BAND_COUNT, PAPER_WEIGHTS, band_limits_db, bound_db
from vsmask_core.method.framing import Framing
from vsmask_core.method.injector import Injector
from vsmask_core.method.settings import MAX_STRENGTH_DB, STRENGTH_RANGE_DB


def injector_at(rate_hz):
    return Injector(Framing.at(rate_hz), torch.device("cpu"))


def realised_db(injector, gains_db):
    """The gain of the taps that are really applied, on a grid three times finer than the filter's."""
    size = 3 * injector.framing.frame_samples
    response = torch.fft.rfft(injector.taps(gains_db), size)
    return torch.fft.rfftfreq(size, 1 / injector.framing.rate_hz), 20 * response.abs().log10()


@given(
    seed=st.integers(0, 2**31),
    rate_hz=st.sampled_from([8_000, 11_025, 16_000, 44_100]),
    strength_db=st.floats(*STRENGTH_RANGE_DB),
)
def test_realised_response_stays_within_the_bounds(seed, rate_hz, strength_db):
    signs = torch.randn(50, BAND_COUNT, generator=torch.Generator().manual_seed(seed)).sign()
    hz, gain_db = realised_db(injector_at(rate_hz), signs * band_limits_db(strength_db, PAPER_WEIGHTS))
    assert 0.8 < (gain_db.abs() / bound_db(hz, strength_db, PAPER_WEIGHTS)).max() <= 1


@pytest.mark.parametrize(
    ("strength_db", "weights"),
    [
        (1, PAPER_WEIGHTS),
        (8, PAPER_WEIGHTS),
        (12, PAPER_WEIGHTS),
        (16, PAPER_WEIGHTS),
        (12.3, (1.5, 0.5, 1.5)),
        (MAX_STRENGTH_DB, PAPER_WEIGHTS),
    ],
)
def test_bounds_hold_against_gains_chosen_to_break_them(strength_db, weights):
    injector, limits_db = injector_at(16_000), band_limits_db(strength_db, weights)
    logits = torch.randn(32, BAND_COUNT, generator=torch.Generator().manual_seed(0), requires_grad=True)
    optimiser = torch.optim.Adam([logits], 0.3, maximize=True)

    def share_of_bound(pattern):
        hz, gain_db = realised_db(injector, pattern * limits_db)
        # Beyond the range only the boosts are bounded.
        gain_db = gain_db.abs() if strength_db <= STRENGTH_RANGE_DB[1] else gain_db
        return gain_db / bound_db(hz, strength_db, weights)

    for _ in range(60):
        optimiser.zero_grad()
        (50 * share_of_bound(logits.tanh())).logsumexp(1).sum().backward()
        optimiser.step()
    assert share_of_bound(logits.sign()).max() <= 1


def test_regions_have_the_papers_ratio_and_the_top_band_continues():
    hz, gain_db = realised_db(injector_at(48_000), band_limits_db(6, PAPER_WEIGHTS))
    low, mid, high, above = (float(gain_db[(hz - f).abs().argmin()]) for f in (800, 2_800, 6_000, 20_000))
    assert (low / high, mid / high, above / high) == pytest.approx((1.15, 0.85, 1.0), abs=0.005)


def test_blocks_equal_direct_convolution_with_a_cross_fade():
    torch.manual_seed(0)
    injector = injector_at(16_000)
    gains_db, frame = 4 * torch.randn(2, BAND_COUNT), torch.randn(640)
    old, new = (torch.tensor(lfilter(taps, 1, frame)[-160:]).float() for taps in injector.taps(gains_db))
    block = injector(frame[None, None], injector.responses(gains_db)[None])[0]
    torch.testing.assert_close(block, old + (new - old) * torch.arange(1, 161) / 160, atol=1e-4, rtol=0)
