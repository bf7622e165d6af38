import io
import struct
import subprocess
import sys
import threading
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
import torch

from tests.recordings import add_audio, encode, voice
from vsmask_core.app.pipe import PCM_FORMATS, protect_pipe
from vsmask_core.app.strangers import voiceprint
from vsmask_core.errors import VSMaskError
from vsmask_core.method.protector import Protector
from vsmask_core.study.corpus import demo_voices

SUBTYPES = dict(zip(PCM_FORMATS, ["PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"], strict=True))
RAW = {"rate_hz": 16_000, "channels": 1, "pcm_format": "f32le"}


class Trickle(io.BytesIO):
    """A pipe that cuts its content within samples."""

    def read1(self, size):
        return super().read1(min(size, 1 if self.tell() < 9 else 333))


@pytest.fixture(scope="module")
def profile(make_profile):
    return make_profile()


def saved(samples, rate_hz=16_000, container="WAV", subtype="PCM_16"):
    file = io.BytesIO()
    soundfile.write(file, samples, rate_hz, subtype, format=container)
    return file.getvalue()


def piped(content, profile, source=Trickle, **options):
    sink = io.BytesIO()
    protect_pipe(source(content), sink, profile, seed=1, **options)
    return io.BytesIO(sink.getvalue())


def assert_protects(output, samples, profile, rate_hz):
    expected = Protector(profile, rate_hz, samples.shape[1], seed=1).feed(samples)
    np.testing.assert_allclose(output.reshape(len(output), -1), expected, atol=3e-4)


@pytest.mark.parametrize("pcm_format", PCM_FORMATS)
@pytest.mark.parametrize("channels", [1, 3])
def test_reads_that_split_samples_give_what_the_engine_gives(profile, pcm_format, channels):
    loud, subtype = (
        np.random.default_rng(0).integers(-32768, 32768, (800, channels)) / 32768,
        SUBTYPES[pcm_format],
    )
    content = saved(loud, 16_000, "RAW", subtype)
    output = piped(content, profile, rate_hz=16_000, channels=channels, pcm_format=pcm_format)
    layout = {"samplerate": 16_000, "channels": channels, "format": "RAW", "subtype": subtype}
    assert_protects(soundfile.read(output, **layout)[0], loud, profile, 16_000)


@pytest.mark.parametrize("subtype", SUBTYPES.values())
@pytest.mark.parametrize(("container", "channels"), [("WAV", 1), ("WAVEX", 3), ("RF64", 2)])
def test_a_wav_header_is_obeyed_and_written(profile, caplog, container, channels, subtype):
    samples = np.round(voice(801, 22_050, channels) * 32768) / 32768
    output = piped(saved(samples, 22_050, container, subtype), profile, rate_hz=48_000)
    with soundfile.SoundFile(output) as file:
        assert (file.samplerate, file.subtype) == (22_050, subtype)
        assert_protects(file.read(), samples, profile, 22_050)
    assert "overrules the options: --rate 22050" in caplog.text


def test_a_wav_of_unknown_length_from_ffmpeg_passes_whole(profile, caplog):
    class Unseekable(io.BytesIO):
        def seekable(self):
            return False

    samples = np.round(voice(4_000, 8_000, 2) * 32768) / 32768
    with av.open(pipe := Unseekable(), "w", "wav") as container:
        encode(container, add_audio(container, "pcm_s16le", 8_000, "stereo"), samples)
    assert b"data\xff\xff\xff\xff" in pipe.getvalue()
    assert_protects(soundfile.read(piped(pipe.getvalue(), profile))[0], samples, profile, 8_000)
    assert not caplog.text


def test_tags_behind_the_audio_are_not_taken_for_samples(profile):
    plain, tags = saved(voice(800, 16_000)), b"LIST\x06\0\0\0secret"
    tagged = b"RIFF" + struct.pack("<I", len(plain) + len(tags) - 8) + plain[8:] + tags
    output = piped(tagged, profile).getvalue()
    assert (output[:44], len(output)) == (plain[:44], len(plain))


@pytest.mark.parametrize(
    ("content", "options", "match", "sent_bytes"),
    [
        (bytes(64), {}, "give both --rate and --channels", 0),
        (bytes(64), {"rate_hz": 16_000}, "give both", 0),
        (bytes(64), {"channels": 1}, "give both", 0),
        (bytes(9), RAW, "within a sample", 8),
        (np.float32([np.nan, 0]).tobytes(), RAW, "NaN", 0),
        (saved(np.zeros(9), container="FLAC"), RAW, "neither WAV nor raw", 0),
        (saved(np.zeros(9), subtype="ULAW"), RAW, "not one of floats", 0),
        (saved(np.zeros(9), rate_hz=4_000), {}, "4000 Hz", 0),
        (saved(np.zeros(9))[:30], {}, "header is damaged", 0),
        (saved(np.zeros(9))[:-4], {}, "cut off", 58),
        (saved(np.zeros(9)) * 2, {}, "goes on after", 62),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused(profile, content, options, match, sent_bytes):
    sink = io.BytesIO()
    with pytest.raises(VSMaskError, match=match):
        protect_pipe(io.BytesIO(content), sink, profile, **options)
    assert len(sink.getvalue()) == sent_bytes


@pytest.mark.parametrize(
    ("speaker", "rate_hz", "channels", "noted"),
    [
        ("heart", 16_000, 1, False),
        ("michael", 16_000, 1, True),
        ("heart", 48_000, 1, True),
        ("heart", 16_000, 2, True),
    ],
)
def test_another_voice_or_a_wrong_option_is_pointed_out(
    make_profile, caplog, speaker, rate_hz, channels, noted
):
    def speech(split, name):
        return torch.cat([clip.load() for clip in demo_voices().select(split, name)[:4]])[:200_000]

    profile = make_profile(width=8)
    profile.record["voiceprint"] = voiceprint(speech("defender", "heart"))
    content = saved(speech("test", speaker).numpy(), container="RAW")
    piped(content, profile, io.BytesIO, rate_hz=rate_hz, channels=channels)
    assert ("do not sound like the profile's speaker" in caplog.text) == noted
    assert not noted or caplog.records[0].thread != threading.get_ident()


def test_the_command_answers_before_its_input_ends_and_leaves_quietly(make_profile, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    profile = make_profile()
    profile.save(tmp_path / "me.vsmask")
    samples = np.random.default_rng(0).integers(-9_000, 9_000, (50, 2)).astype("<i2")
    expected = Protector(profile, 8_000, 2, seed=1).feed(np.tile(samples, (3, 1)) / 32768) * 32768
    options = ["--profile", tmp_path / "me.vsmask", "--rate", "8000", "--channels", "2", "--seed", "1"]
    with subprocess.Popen(
        [sys.executable, "-m", "vsmask_core.cli", "stream", *options],
        cwd=Path(__file__).parents[2],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        for piece in np.split(expected, 3):
            process.stdin.write(samples.tobytes())
            process.stdin.flush()
            answer = np.frombuffer(process.stdout.read(samples.nbytes), "<i2")
            np.testing.assert_allclose(answer, piece.ravel(), atol=1)
        process.stdout.close()
        process.stdin.write(samples.tobytes())
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
