"""Files as people really have them: each is read whole, read with a note, or refused."""

import struct

import av
import numpy as np
import pytest
import soundfile as sf

from tests.recordings import add_audio, encode, film, record, voice
from vsmask_core.errors import VSMaskError
from vsmask_core.media.decoding import open_recording

RATE_HZ = 16_000


def read(path, in_step=False):
    with open_recording(path) as recording:
        recording.timeline.in_step = in_step
        return np.concatenate(list(recording.read(RATE_HZ)))[:, 0], " ".join(recording.timeline.notes)


def change(path, edit):
    path.write_bytes(edit(bytearray(path.read_bytes())))
    return path


def pieces(path, codec, starts_s):
    """A second of sound from each start."""
    with av.open(str(path), "w") as container:
        track = add_audio(container, codec, 48_000)
        for start_s in starts_s:
            for part in range(50):
                encode(container, track, voice(960, 48_000), round(48_000 * start_s) + 960 * part)
        container.mux(track.encode(None))
    return path


@pytest.mark.parametrize(
    ("format_", "subtype", "endian"),
    [("WAV", subtype, "BIG") for subtype in ("PCM_16", "PCM_24", "FLOAT")]
    + [(format_, "PCM_16", "FILE") for format_ in ("NIST", "AU", "RF64", "W64")],
)
def test_pcm_is_read_in_any_wrapping(tmp_path, format_, subtype, endian):
    sf.write(tmp_path / "a.WAV", voice(8_000, RATE_HZ), RATE_HZ, subtype, endian, format_)
    samples, notes = read(tmp_path / "a.WAV")
    np.testing.assert_allclose(samples, voice(8_000, RATE_HZ)[:, 0], atol=1e-4)
    assert not notes


@pytest.mark.parametrize(
    ("name", "codec", "order", "claim"),
    [
        ("a.wav", "pcm_s16le", "<", lambda size: size + 16),
        ("a.wav", "pcm_s16le", "<", lambda size: size + 0x7FFF_F000 - 16_006),
        ("a.aiff", "pcm_s16be", ">", lambda size: size + 0x7F00_0000 - 16_006),
    ],
)
def test_a_size_that_is_a_little_off_or_a_placeholder_is_no_damage(tmp_path, name, codec, order, claim):
    def misstate(content):
        for at in (4, max(content.find(b"data"), content.find(b"SSND")) + 4):
            struct.pack_into(f"{order}I", content, at, claim(*struct.unpack_from(f"{order}I", content, at)))
        if (common := content.find(b"COMM")) > 0:
            struct.pack_into(">I", content, common + 10, 0x3F80_0000)
        return content

    samples, notes = read(change(record(tmp_path / name, codec, tags={}), misstate))
    assert (len(samples), notes) == (8_003, "")


@pytest.mark.parametrize(("name", "codec"), [("a.webm", "libopus"), ("a.mka", "flac"), ("a.m4a", "aac")])
def test_a_hole_in_a_call_track_stays_where_it_was(tmp_path, name, codec):
    samples, notes = read(pieces(tmp_path / name, codec, (0, 4)))
    levels = samples[: 49 * RATE_HZ // 10].reshape(-1, RATE_HZ // 10).std(1)
    assert len(samples) / RATE_HZ == pytest.approx(5, abs=0.05)
    assert levels[:9].min() > 0.03 < levels[42:].min()
    assert not levels[12:39].any()
    assert "3.0 s of gaps" in notes


def test_a_timestamp_far_in_the_future_fills_no_disk(tmp_path):
    with pytest.raises(VSMaskError, match="damaged"):
        read(pieces(tmp_path / "a.webm", "libopus", (0, 1e6)))


def test_sound_that_runs_ahead_of_its_timestamps_is_dropped_only_beside_a_picture(tmp_path):
    with av.open(str(tmp_path / "a.mka"), "w") as container:
        track = add_audio(container, "pcm_s16le", RATE_HZ)
        for part in range(100):
            encode(container, track, voice(400, RATE_HZ), 320 * part)
    assert (len(read(tmp_path / "a.mka")[0]), read(tmp_path / "a.mka")[1]) == (40_000, "")
    samples, notes = read(tmp_path / "a.mka", in_step=True)
    assert len(samples) / RATE_HZ == pytest.approx(2, abs=0.13)
    assert "overlap" in notes


JOINABLE = {".wav": "pcm_s16le", ".aiff": "pcm_s16be", ".w64": "pcm_s16le", ".flac": "flac", ".m4a": "aac"}
JOINABLE |= {".mp3": "libmp3lame", ".aac": "aac", ".flv": "aac", ".opus": "libopus", ".webm": "libopus"}


@pytest.mark.parametrize("suffix", JOINABLE)
def test_joined_files_are_read_whole_or_the_rest_is_named(tmp_path, suffix):
    path = record(tmp_path / f"a{suffix}", JOINABLE[suffix], count=RATE_HZ)
    assert not read(path)[1]
    samples, notes = read(change(path, lambda content: 2 * content))
    is_whole = suffix in (".flac", ".mp3", ".aac", ".opus", ".webm")
    assert len(samples) / RATE_HZ == pytest.approx(1.1 + is_whole, abs=0.11)
    assert not notes if is_whole else "two files joined" in notes


def test_a_cover_between_joined_mp3s_is_not_taken_for_sound(tmp_path):
    first = record(tmp_path / "a.mp3", "libmp3lame", count=RATE_HZ).read_bytes()
    picture = np.random.default_rng(0).bytes(1 << 15)
    (tmp_path / "b.mp3").write_bytes(first + b"ID3\4\0\0\0\2\0\0" + picture + first)
    assert len(read(tmp_path / "b.mp3")[0]) / RATE_HZ == pytest.approx(2.1, abs=0.11)


def test_padding_after_an_mp3_is_left_out_and_named(tmp_path):
    path = record(tmp_path / "a.mp3", "libmp3lame", count=RATE_HZ)
    samples, notes = read(change(path, lambda content: content + bytes(8_000)))
    assert len(samples) / RATE_HZ == pytest.approx(1, abs=0.11)
    assert "8,000 bytes" in notes


def test_a_change_of_rate_and_channels_midway_is_converted(tmp_path):
    second = record(
        tmp_path / "b.mp3", "libmp3lame", 22_050, "stereo", 44_100, id3v2_version="0", write_xing="0"
    )
    path = record(tmp_path / "a.mp3", "libmp3lame", count=2 * RATE_HZ)
    samples, notes = read(change(path, lambda content: content + second.read_bytes()))
    assert len(samples) / RATE_HZ == pytest.approx(4.1, abs=0.1)
    assert "another rate" in notes


def test_a_telephones_pauses_are_silence(tmp_path):
    speech, comfort_noise, nothing = b"\x3c" + bytes(31), b"\x44" + bytes(5), b"\x7c"
    (tmp_path / "a.amr").write_bytes(b"#!AMR\n" + 20 * speech + comfort_noise + 59 * nothing + 20 * speech)
    samples, notes = read(tmp_path / "a.amr")
    assert (len(samples), notes) == (2 * RATE_HZ, "")


def with_hole(content):
    start, length = len(content) // 2, len(content) // 5
    content[start : start + length] = bytes(length)
    return content


@pytest.mark.parametrize("suffix", [".flac", ".m4a", ".mp3", ".opus", ".webm", ".ogg"])
def test_damage_in_the_middle_is_refused(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    if suffix == ".ogg":
        sf.write(path, np.random.default_rng(0).uniform(-0.2, 0.2, 4 * RATE_HZ), RATE_HZ)
    else:
        record(path, JOINABLE[suffix], count=8 * RATE_HZ)
    with pytest.raises(VSMaskError, match="damaged"):
        read(change(path, with_hole))


def test_damage_in_a_file_that_states_no_length_is_named(tmp_path):
    assert "damaged" in read(change(record(tmp_path / "a.aac", "aac", count=2 * RATE_HZ), with_hole))[1]


@pytest.mark.parametrize("format_", ["RF64", "W64", "AU"])
def test_pcm_that_is_cut_short_is_refused(tmp_path, format_):
    sf.write(tmp_path / "a.wav", voice(RATE_HZ, RATE_HZ), RATE_HZ, "PCM_16", format=format_)
    with pytest.raises(VSMaskError, match="cut short"):
        read(change(tmp_path / "a.wav", lambda content: content[:15_000]))


def test_a_long_file_that_lacks_a_little_says_so(tmp_path):
    sf.write(tmp_path / "a.wav", np.zeros(60 * RATE_HZ), RATE_HZ)
    assert "0.5 s sooner" in read(change(tmp_path / "a.wav", lambda content: content[:-RATE_HZ]))[1]


def test_a_picture_that_outlasts_its_sound_is_no_damage(tmp_path):
    assert not read(film(tmp_path / "a.mkv", "mpeg4", "flac"))[1]
