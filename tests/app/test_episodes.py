import math
from copy import deepcopy

import numpy as np
import pytest
import soundfile as sf
import torch
from hypothesis import given
from hypothesis import strategies as st

from data_scripts.episodes import converse, material, misassigned
from tests.recordings import jingle
from vsmask_core.app.files import protect
from vsmask_core.app.skipping import Skipper, checked_ranges
from vsmask_core.app.strangers import ENCODER, voiceprint
from vsmask_core.app.turns import find_turns
from vsmask_core.cli import main
from vsmask_core.cli.protect import time_range
from vsmask_core.errors import VSMaskError
from vsmask_core.study.corpus import demo_voices, librispeech
from vsmask_core.training.fitting import join_speech

RATE_HZ = 16_000
SPEAKERS = ("heart", "michael")
#: What each speaker's profile does in `marked`.
GAINS = (0.5, 0.25)


def speech(role, speaker):
    return join_speech(clip.load() for clip in demo_voices().select(role, speaker))


@pytest.fixture(scope="module")
def voices():
    return [speech("test", speaker) for speaker in SPEAKERS]


@pytest.fixture(scope="module")
def profiles(make_profile):
    made = [make_profile() for _ in SPEAKERS]
    for profile, speaker, gain in zip(made, SPEAKERS, GAINS, strict=True):
        profile.record |= {
            "voiceprint": voiceprint(speech("defender", speaker)[: 15 * RATE_HZ]),
            "gain": gain,
        }
    return made


@pytest.fixture
def marked(tmp_path, profiles, monkeypatch):
    """Protects with profiles that are plain gains, so that each sample shows which one it got."""

    class Gain:
        def __init__(self, profile, *_, **__):
            self.feed = lambda chunk: profile.record["gain"] * chunk

    monkeypatch.setattr("vsmask_core.app.turns.Protector", Gain)
    monkeypatch.setattr("vsmask_core.app.parallel.CHUNK_S", 10)

    def gains(audio, chosen=profiles, **options):
        audio = np.asarray(audio) + 1e-7
        sf.write(tmp_path / "a.wav", audio, RATE_HZ, "FLOAT")
        protect(tmp_path / "a.wav", tmp_path / "b.wav", chosen, progress=False, **options)
        return sf.read(tmp_path / "b.wav")[0] / sf.read(tmp_path / "a.wav")[0]

    return gains


def share_with(gain, gains, audio):
    return np.average(np.isclose(gains, gain, atol=0.01), weights=np.square(np.asarray(audio)))


@pytest.mark.parametrize("pan", [(1,), (1, 0.6)])
def test_each_turn_of_a_mix_gets_its_speakers_profile_and_nothing_is_raw(marked, voices, caplog, pan):
    track, turns = converse(voices, 12, seed=3)
    gains = marked(np.outer(track, pan)).reshape(len(track), -1)
    assert min(GAINS) - 1e-3 < gains.min() < gains.max() < max(GAINS) + 1e-3
    assert np.abs(np.diff(gains, axis=0)).max() < 1e-3
    np.testing.assert_allclose(gains[:, 0], gains[:, -1], atol=1e-3)
    for turn in turns:
        assert share_with(GAINS[turn.speaker], gains[turn.span, 0], turn.speech) > 0.8
    assert "to profile 1, 0:00:" in caplog.text


def test_speakers_in_channels_of_their_own_get_their_profiles_in_any_order(marked, profiles, voices):
    audio = torch.stack([voices[0][: 11 * RATE_HZ], 0.1 * voices[1][: 11 * RATE_HZ]], 1)
    gains = marked(audio, profiles[::-1])
    for channel, gain in enumerate(GAINS):
        assert share_with(gain, gains[:, channel], audio[:, channel]) > 0.99


@pytest.mark.parametrize("count", [100, 3_000])
def test_several_profiles_take_silence_and_the_shortest_files(tmp_path, profiles, count):
    sf.write(tmp_path / "a.wav", np.zeros((count, 2)), 44_100)
    [target] = protect(tmp_path / "a.wav", tmp_path / "b.wav", profiles, progress=False)
    np.testing.assert_array_equal(sf.read(target)[0], np.zeros((count, 2)))


def test_profiles_that_cannot_share_a_recording_are_refused(marked, profiles, make_profile):
    for other, words in (
        (make_profile(), "profile 2 holds no voiceprint"),
        (deepcopy(profiles[0]), "same voice"),
    ):
        with pytest.raises(VSMaskError, match=words):
            marked(np.zeros(99), [profiles[0], other])


@pytest.fixture
def episode(tmp_path, profiles, voices, monkeypatch):
    """Music for 2 s, each speaker for 2 s, and music for 2 s."""
    audio = np.r_[jingle(2), voices[0][: 2 * RATE_HZ], voices[1][: 2 * RATE_HZ], jingle(2, seed=1)]
    monkeypatch.chdir(tmp_path)
    sf.write("a.wav", audio, RATE_HZ)
    for profile, name in zip(profiles, SPEAKERS, strict=True):
        profile.save(name)
    return lambda *options: main(
        ["protect", "a.wav", "b.wav", "--profile=heart", "--profile=michael", *options]
    )


def test_skipped_music_stays_as_it_is_and_all_else_changes(episode):
    assert episode("--skip", "0-2", "--skip", "0:06-") == 0
    raw, output = (sf.read(name)[0].reshape(-1, RATE_HZ // 10) for name in ("a.wav", "b.wav"))
    assert np.flatnonzero((raw != output).any(1)).tolist() == list(range(19, 61))


@pytest.mark.parametrize(
    ("skip", "words"),
    [("0-3", "between 0:02."), ("5-", "talks or sings"), ("9-12", "ends at 0:08.0"), ("7-1", "Cannot skip")],
)
def test_a_range_with_speech_or_without_sense_is_refused(episode, tmp_path, capsys, skip, words):
    assert episode("--skip", skip) == 1
    assert words in capsys.readouterr().err
    assert not (tmp_path / "b.wav").exists()


def test_speech_over_music_in_one_channel_is_not_skipped(marked, voices):
    music = jingle(3)
    with pytest.raises(VSMaskError, match="talks or sings"):
        marked(np.c_[music, 0.3 * music + voices[1][: len(music)].numpy()], skip=[(0, 3)])


def test_times_are_read_as_a_player_shows_them():
    assert [time_range(text) for text in ("0-12.5", "1:05-1:02:03.5", "58:10-")] == [
        (0, 12.5),
        (65, 3723.5),
        (3490, math.inf),
    ]


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(1, 6)), max_size=4), st.integers(0, 3_000))
def test_nothing_outside_the_ranges_is_raw(spans, cut):
    skipper = Skipper(checked_ranges((start_s, start_s + length_s) for start_s, length_s in spans), 100)
    raw = np.ones((3_000, 1), np.float32)
    kept = np.concatenate([skipper.feed(part, 0 * part)[1] for part in np.split(raw, [cut])]).reshape(30, 100)
    inside = [any(0 <= second - start_s < length_s for start_s, length_s in spans) for second in range(30)]
    assert kept.any(1).tolist() == (kept[:, 10:90] == 1).all(1).tolist() == inside


def test_real_speakers_turns_are_found(real_speech, tmp_path):
    corpus = librispeech(real_speech)
    fitted, _, talk = zip(*(material(corpus, speaker) for speaker in ("2094", "3575")), strict=True)
    track, turns = converse(talk, 30, seed=0)
    sf.write(tmp_path / "a.wav", track, RATE_HZ)
    [found] = find_turns(tmp_path / "a.wav", torch.tensor([voiceprint(own)[ENCODER] for own in fitted]))
    assert misassigned(turns, found.speakers) < 0.05
