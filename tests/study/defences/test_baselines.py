import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vsmask_core.cloners.registry import load_cloner
from vsmask_core.errors import VSMaskError
from vsmask_core.method.bands import BAND_COUNT, band_limits_db
from vsmask_core.method.engine import Engine
from vsmask_core.method.settings import preset
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study.air.rooms import load_rooms
from vsmask_core.study.bench import Bench
from vsmask_core.study.corpus import demo_voices
from vsmask_core.study.defences import Noise, RandomFilter, Raw, VSMask, conditions, protection_by
from vsmask_core.study.defences.baselines import Descent, OfflinePgd, OnlinePgd, Periodic, StaticFilter
from vsmask_core.study.defences.filtering import equalised
from vsmask_core.study.defences.matching import matched
from vsmask_core.study.defences.roster import Roster
from vsmask_core.study.defences.variants import WithoutHeader
from vsmask_core.study.measures.dnsmos import rated_quality
from vsmask_core.study.measures.timing import look_ahead_ms
from vsmask_core.training.check import PASS_SCORE


@pytest.fixture(scope="module")
def encoder():
    return load_encoder("surrogate_colour")


@pytest.fixture(scope="module")
def bench():
    return Bench(demo_voices(), load_encoder("demo_judge"), speakers=1, clips=2)


@given(samples=st.integers(1, 4_000), seed=st.integers(0, 100))
def test_a_table_of_gains_goes_through_the_engines_own_filter(make_profile, samples, seed):
    profile, audio = (
        make_profile("paper", jitter=0.0),
        0.01 * torch.randn(1, samples, generator=torch.manual_seed(seed)),
    )
    engine = Engine(profile, 16_000)
    with torch.no_grad():
        streamed = engine.step(audio, engine.start(1))[0]
        tabled = equalised(audio, profile.limits_db * profile.header.logits.tanh())
    torch.testing.assert_close(tabled, streamed, atol=1e-6, rtol=0)


@pytest.mark.parametrize("kind", [StaticFilter, Periodic, OnlinePgd, OfflinePgd])
def test_fitting_moves_the_voice_further_than_an_unaimed_filter(bench, encoder, kind):
    clip, own = bench.clips[0], encoder.enrol(bench.recordings(bench.speakers[0]))
    defences = kind(preset("paper", steps=25), [encoder]), RandomFilter(10)
    aimed, unaimed = encoder.embed([bench.protected(clip, defence) for defence in defences]) @ own
    assert aimed < unaimed - 0.15


def test_gains_reach_their_bounds_and_stay_within(bench, encoder):
    settings = preset("paper", steps=60, strength_db=3)
    with torch.no_grad():  # as in a caller that only measures
        gains_db = Descent(bench.recordings("emma"), [encoder], settings).gains_db(None, 5, 0)
    assert gains_db.shape == (5, BAND_COUNT)
    assert (gains_db.abs() / band_limits_db(3, settings.band_weights)).max() == pytest.approx(1)


def test_only_offline_pgd_looks_ahead(bench, encoder, make_profile):
    clip, speaker = bench.clips[0].load()[:56_000], bench.speakers[0]
    online, offline = (
        bench.protection(speaker, k(preset("paper", steps=3), [encoder])) for k in (OnlinePgd, OfflinePgd)
    )
    assert look_ahead_ms(online, clip) == look_ahead_ms(protection_by(make_profile()), clip) == 0
    assert look_ahead_ms(offline, clip) > 1000


def test_matching_reaches_the_others_stoi_or_the_nearer_end(bench):
    like = RandomFilter(10)
    found = matched(bench, Noise, 40, 0, like)
    assert bench.quality(found)["stoi"].mean() == pytest.approx(bench.quality(like)["stoi"].mean(), abs=0.03)
    assert matched(bench, Noise, 60, 50, like).snr_db == 50
    assert matched(bench, Noise, -10, -20, like).snr_db == -10


def test_without_a_header_the_start_goes_out_raw_and_the_cached_profile_is_spared(bench, encoder):
    settings, clip = preset("paper", steps=1, width=2, jitter=0.0), bench.clips[0]
    bare, whole = (bench.protected(clip, kind(settings, [encoder])) for kind in (WithoutHeader, VSMask))
    torch.testing.assert_close(bare[:26_000], clip.load()[:26_000], atol=1e-4, rtol=0)
    assert (whole - bare)[:26_000].std() > 0.05 * bare.std()
    assert (whole - bare)[28_000:].abs().max() < 1e-4


@pytest.mark.parametrize(
    "condition",
    [
        *(conditions.Level(dbfs) for dbfs in (-45, -10)),
        conditions.AfterSilence(),
        conditions.AfterSpeech(3),
        conditions.Rate(44_100),
        conditions.Rate(8_000),
        conditions.FittedAtRate(8_000),
        conditions.OtherRoom(list(load_rooms("", 0).values())[:3]),
    ],
    ids=lambda condition: condition.name,
)
def test_protection_holds_in_other_conditions(bench, condition):
    live = Roster(fit_steps=50).vsmask("live")
    raw, protected = (
        bench.trials(None, conditions.Under(condition, d))["score"].mean() for d in (None, live)
    )
    # The loss stops at a stranger's score, so a raw score that is already low has less far to fall.
    assert protected < max(raw - 0.25, PASS_SCORE) < raw


def test_dnsmos_rates_noise_lower_and_only_the_clips_asked_for(bench):
    clean, noisy = (rated_quality(bench, defence, 1)["dnsmos"] for defence in (Raw(), Noise(0)))
    assert clean[0] > noisy[0] + 0.5
    assert clean.isna().tolist() == [False, True]


def test_a_cloner_without_an_encoder_cannot_be_fitted_against():
    with pytest.raises(VSMaskError, match="no speaker encoder"):
        Roster().vsmask("paper", load_cloner("knn_frames"))
