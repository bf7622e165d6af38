import numpy as np
import pytest
import soundfile

from data_scripts import render_voices
from vsmask_core.study.corpus import demo


def hum(duration_s):
    """A stand-in for Kokoro that takes `duration_s` over any sentence, and is too loud."""
    return lambda voice, sentence, speed: 1.2 * np.sin(np.arange(round(16_000 * duration_s / speed)) / 10)


@pytest.mark.parametrize("duration_s", [3.9, 5, 8])
def test_clips_get_their_lengths_whatever_the_voices_pace(duration_s):
    clips = list(render_voices.recordings(hum(duration_s), render_voices.VICTIMS[0]))
    assert (
        65 <= sum(len(speech) for role, _, speech in clips if role == "defender") / 16_000 < 65 + duration_s
    )
    assert [4 <= len(speech) / 16_000 <= 6 for role, _, speech in clips if role == "test"] == [True] * 6


def test_the_output_loads_as_the_demo_corpus(tmp_path, monkeypatch):
    monkeypatch.setattr(render_voices, "VICTIMS", ())
    monkeypatch.setattr(demo, "VOICES_DIR", tmp_path)
    render_voices.render(hum(0.5), tmp_path)
    clips = demo.demo_voices().select("decoy")
    assert len(clips) == 8
    speech, rate_hz = soundfile.read(clips[0].path)
    assert (len(speech), rate_hz) == (8_000, 16_000)
    assert np.abs(speech).max() == pytest.approx(0.7, abs=0.1)
