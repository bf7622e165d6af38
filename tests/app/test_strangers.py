import pytest
import soundfile
import torch
from torchaudio.functional import resample

from vsmask_core.app.files import protect
from vsmask_core.app.strangers import ENCODER, StrangerWatch, voiceprint
from vsmask_core.study.corpus import demo_voices, librispeech
from vsmask_core.training.fitting import join_speech


def speech(clips):
    return torch.cat([clip.load() for clip in clips])


@pytest.mark.parametrize(("speakers", "noted"), [(["heart"], False), (["heart", "michael"], True)])
def test_protect_points_out_another_voice(make_profile, tmp_path, caplog, speakers, noted):
    profile, corpus = make_profile(), demo_voices()
    profile.record["voiceprint"] = voiceprint(speech(corpus.select("defender", "heart")))
    talk = torch.cat([torch.zeros(80_000), *(speech(corpus.select("test", name)) for name in speakers)])
    soundfile.write(tmp_path / "talk.wav", resample(talk, 16_000, 44_100), 44_100)
    protect(tmp_path / "talk.wav", tmp_path / "out.wav", profile)
    assert ("do not sound like the profile's speaker" in caplog.text) == noted


def test_the_same_pieces_are_heard_however_the_audio_is_cut():
    talk, found = speech(demo_voices().select("test", "michael"))[:, None].repeat(1, 8).numpy(), []
    for length in (999, 64_000, len(talk)):
        # Nobody matches a voiceprint of zeros, so every piece that is heard is listed.
        watch = StrangerWatch({ENCODER: [0.0] * 128}, 16_000)
        for start in range(0, len(talk), length):
            watch.hear(talk[start : start + length])
        found.append(watch.strangers_s)
    assert found == 3 * [[0, 4, 8, 12, 16, 20, 28]]


def test_real_speakers_are_told_from_strangers(real_speech):
    corpus = librispeech(real_speech)
    clips = {speaker: corpus.select("development", speaker) for speaker in corpus.speakers("development")}
    prints = [voiceprint(join_speech(clip.load() for clip in own[:8])) for own in clips.values()]
    noted = torch.zeros(len(prints), len(prints))
    for row, own in enumerate(clips.values()):
        talk = speech(own[-4:])[: 20 * 16_000]
        for column, known in enumerate(prints):
            watch = StrangerWatch(known, 16_000)
            for chunk in talk.split(64_000):
                watch.hear(chunk[:, None].numpy())
            noted[row, column] = watch.finding is not None
    assert noted.trace() == 0
    assert noted.sum() >= 0.8 * len(prints) * (len(prints) - 1)
