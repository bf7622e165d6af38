import numpy as np
import pytest
import soundfile as sf
import torch

from vsmask_core.errors import VSMaskError
from vsmask_core.media.audio import find_audio, read_speech


def tone(rate_hz, duration_s=1.0):
    return 0.3 * np.sin(2 * np.pi * 440 * np.arange(round(rate_hz * duration_s)) / rate_hz)


def test_find_audio_walks_folders_and_skips_strays(tmp_path):
    wanted = [tmp_path / "MEMO.M4A", tmp_path / "día uno" / "a b.wav"]
    strays = [tmp_path / name for name in (".DS_Store", "._MEMO.M4A", "notes.txt", ".trash/old.wav")]
    for path in wanted + strays:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    assert find_audio([tmp_path, wanted[0]]) == wanted
    assert find_audio([strays[2]]) == [strays[2]]


def test_find_audio_refuses_missing_paths_and_empty_folders(tmp_path):
    with pytest.raises(VSMaskError, match="no file or folder"):
        find_audio([tmp_path / "absent"])
    with pytest.raises(VSMaskError, match="no recordings"):
        find_audio([tmp_path])


@pytest.mark.parametrize("rate_hz", [8_000, 16_000, 44_100, 96_000])
@pytest.mark.parametrize("gains", [(1,), (1, 1), (1, -1), (0, 1), (0, 1, -1, 0, 0, 1, 0, 0, 0)])
def test_read_speech_keeps_the_voice_whatever_the_rate_and_channels(tmp_path, rate_hz, gains):
    sf.write(tmp_path / "a.wav", np.outer(tone(rate_hz), gains), rate_hz)
    speech = read_speech(tmp_path / "a.wav")
    assert (speech.shape, speech.dtype) == ((16_000,), torch.float32)
    np.testing.assert_allclose(speech[100:-100], tone(16_000)[100:-100], atol=1e-3)


def test_read_speech_is_exact_across_chunks(tmp_path):
    samples = np.random.default_rng(0).integers(-32768, 32768, 150_001, dtype=np.int16)
    sf.write(tmp_path / "a.flac", samples, 16_000)
    np.testing.assert_array_equal(read_speech(tmp_path / "a.flac"), samples / 32768)


def test_silent_stereo_reads_as_silence(tmp_path):
    sf.write(tmp_path / "a.wav", np.zeros((800, 2)), 16_000)
    assert torch.equal(read_speech(tmp_path / "a.wav"), torch.zeros(800))


def test_a_colon_in_a_name_is_no_protocol(tmp_path, monkeypatch):
    sf.write(tmp_path / "10:30.wav", tone(16_000), 16_000)
    monkeypatch.chdir(tmp_path)
    assert len(read_speech("10:30.wav")) == 16_000


def test_a_wav_from_a_pipe_is_not_taken_for_truncated(tmp_path):
    path = tmp_path / "a.wav"
    sf.write(path, tone(16_000), 16_000)
    content = bytearray(path.read_bytes())
    content[4:8] = content[40:44] = b"\xff" * 4
    path.write_bytes(content)
    assert len(read_speech(path)) == 16_000


@pytest.mark.parametrize("suffix", [".mp3", ".flac"])
def test_a_trailing_id3_tag_is_no_damage(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    sf.write(path, tone(16_000), 16_000)
    path.write_bytes(path.read_bytes() + b"TAGMemo".ljust(128, b"\0"))
    assert len(read_speech(path)) == 16_000


def test_a_playlist_is_not_followed(tmp_path):
    sf.write(tmp_path / "a.wav", tone(16_000), 16_000)
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile a.wav\n")
    with pytest.raises(VSMaskError, match="not audio"):
        read_speech(tmp_path / "list.wav")
