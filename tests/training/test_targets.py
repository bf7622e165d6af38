"""The default's objective, and the secret voice that it aims at."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from vsmask_core.seeding import generator
from vsmask_core.study.corpus import demo_voices, librispeech
from vsmask_core.training.fitting import SURROGATES, join_speech, surrogates
from vsmask_core.training.objective import STOP_COSINE, Disguise, centroids
from vsmask_core.training.targets import draw_blend, stored_voices, target_voice


def heard(clips):
    speech = join_speech(clip.load() for clip in clips)[: 12 * 16_000]
    return dict(zip(SURROGATES, centroids([*surrogates().values()], speech), strict=True))


@pytest.fixture(scope="module")
def voices():
    return {speaker: heard(demo_voices().select("defender", speaker)[:4]) for speaker in ("heart", "george")}


def test_the_objective_is_least_near_a_strangers_cosine_and_not_at_the_opposite():
    own, target = torch.eye(2)
    objective = Disguise([lambda audio: audio], [own], [target], push_weight=0.625)
    angles = torch.linspace(0, 2 * torch.pi, 721)
    losses = torch.stack([objective(torch.stack([a.cos(), a.sin()])[None]) for a in angles])
    best = angles[losses.argmin()]
    assert best.cos() == pytest.approx(STOP_COSINE, abs=0.04)
    assert best.sin() > 0.9


@given(seed=st.integers(0, 2**31), speaker=st.sampled_from(["heart", "george"]), speed=st.floats(0.7, 1.4))
def test_a_target_is_of_the_other_sex_and_tells_nothing_else_of_the_speaker(voices, seed, speaker, speed):
    own, (stored, _, female) = voices[speaker], stored_voices()
    blend = draw_blend(own, generator(seed))
    assert female[blend].tolist() == [speaker == "george"] * 3
    for name, voice in own.items():
        target = target_voice(blend, name, voice, speed)
        assert (float(target.norm()), float(target @ voice)) == pytest.approx((1, 0), abs=1e-4)
        assert F.cosine_similarity(stored[name], target, -1).max() < 0.9


def test_each_seed_draws_another_target(voices):
    assert len({frozenset(draw_blend(voices["heart"], generator(seed)).tolist()) for seed in range(20)}) == 20


def test_an_encoder_without_stored_voices_has_no_target():
    own = F.normalize(torch.ones(192), dim=0)
    assert not target_voice(draw_blend({"ge2e": own}, generator(0)), "ge2e", own, 1).any()


def test_the_stored_voices_come_from_the_surrogates_that_ship(real_speech):
    corpus = librispeech(real_speech)
    speaker = next(s for s in corpus.speakers("background") if len(corpus.select("background", s)) > 3)
    for name, voice in heard(corpus.select("background", speaker)[:3]).items():
        assert (stored_voices()[0][name][:, 0] @ voice).max() > 0.99
