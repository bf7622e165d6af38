import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from vsmask_core.study.measures.statistics import (
    acceptance,
    calibrate,
    interval_over_speakers,
    paired_difference,
)


@given(seed=st.integers(0, 2**31), impostors=st.integers(1, 2000))
def test_the_threshold_admits_as_many_impostors_as_one_percent_allows(seed, impostors):
    impostor = np.random.default_rng(seed).normal(size=impostors)
    assert (impostor > calibrate([3.0], impostor).threshold).sum() == impostors // 100


def test_equal_error_rate_of_two_gaussians():
    genuine, impostor = np.random.default_rng(0).normal([[2], [0]], size=(2, 50_000))
    assert calibrate(genuine, impostor).equal_error_rate == pytest.approx(stats.norm.cdf(-1), abs=0.005)
    assert calibrate([0.8, 0.9], [0.1, 0.2]).equal_error_rate == 0


@pytest.mark.parametrize("passed", [0, 3, 12])
def test_the_interval_is_the_exact_one_when_speakers_pass_or_fail_whole(passed):
    exact = stats.binomtest(passed, 12).proportion_ci()
    assert interval_over_speakers([1] * passed + [0] * (12 - passed)) == pytest.approx(tuple(exact))


@pytest.mark.parametrize(("a", "b"), [(0.05, 1), (1, 1), (5, 0.3)])
def test_the_interval_covers_the_true_rate_when_speakers_differ(a, b):
    random = np.random.default_rng(0)
    intervals = [interval_over_speakers(random.binomial(12, random.beta(a, b, 12)) / 12) for _ in range(200)]
    assert np.mean([low <= a / (a + b) <= high for low, high in intervals]) >= 0.95


def test_acceptance_counts_and_names_the_worst_speaker():
    trials = pd.DataFrame(
        {
            "method": "m",
            "speaker": list("aabb"),
            "score": [0.1, 0.2, 0.3, 0.6],
            "accepted": [False, False, False, True],
        }
    )
    row = acceptance(trials, ["method"]).iloc[0]
    assert (row.accepted, row.trials, row.rate, row.worst_speaker, row.worst_rate) == (1, 4, 0.25, "b", 0.5)


def paired_trials(scores):
    """A speaker for each score, with one clip."""
    return pd.DataFrame({"speaker": range(len(scores)), "clip": "a", "score": scores, "accepted": scores > 0})


def test_pairing_takes_out_what_speakers_share_and_uses_only_shared_clips():
    random = np.random.default_rng(0)
    theirs = random.normal(size=13)
    ours = theirs[:12] + random.normal(0.1, 0.02, 12)
    difference = paired_difference(paired_trials(ours), paired_trials(theirs))
    assert difference.speakers == 12
    assert difference.score[1:] == pytest.approx(
        tuple(stats.ttest_rel(ours, theirs[:12]).confidence_interval())
    )
    assert paired_difference(paired_trials(ours).assign(clip="b"), paired_trials(theirs)) is None


def test_equal_rates_of_zero_do_not_prove_that_two_defences_are_equal():
    mean, low, high = paired_difference(paired_trials(-np.ones(12)), paired_trials(-np.ones(12))).rate
    assert (mean, -low, high) == pytest.approx((0, *[1 - 0.0125 ** (1 / 12)] * 2))
