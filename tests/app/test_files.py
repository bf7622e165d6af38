import os
import sys
import tracemalloc

import av
import numpy as np
import pytest
import soundfile as sf
import torch
from torchaudio.functional import loudness

from tests.recordings import TAGS, add_audio, encode, film, load, pictures, record, voice
from vsmask_core.app.files import protect
from vsmask_core.errors import VSMaskError
from vsmask_core.media.audio import find_audio
from vsmask_core.media.decoding import open_recording
from vsmask_core.media.formats import FORMATS, USUAL_LAYOUTS
from vsmask_core.method.protector import Protector
from vsmask_core.storage import claimed


@pytest.fixture(scope="module")
def profile(make_profile):
    return make_profile()


@pytest.fixture
def run(profile):
    return lambda source, target, **options: protect(
        source, target, profile, seed=1, progress=False, **options
    )


def assert_protected(output, raw, rate_hz, profile):
    expected = Protector(profile, rate_hz, raw.shape[1], seed=1).feed(raw)
    assert output.shape == raw.shape
    expected *= output.std() / expected.std()  # a short file may get one fixed gain
    assert (np.std(output - expected, axis=0) < 0.3 * np.std(output - raw, axis=0)).all()


@pytest.mark.parametrize(
    ("name", "codec", "rate_hz", "layout", "options"),
    [
        ("a.wav", "pcm_u8", 8_000, "mono", {}),
        ("Día uno.WAV", "pcm_s16le", 22_050, "stereo", {}),
        ("a.wav", "pcm_s24le", 96_000, "5.1", {}),
        ("a.wav", "pcm_s32le", 16_000, "11 channels", {}),
        ("a.wav", "pcm_f32le", 44_100, "mono", {}),
        ("a.wav", "pcm_f64le", 11_025, "mono", {}),
        ("a.wav", "pcm_mulaw", 8_000, "mono", {}),
        ("a.aiff", "pcm_s24be", 44_100, "stereo", {"write_id3v2": "1"}),
        ("a.caf", "pcm_s16be", 44_100, "stereo", {}),
        ("a.flac", "flac", 16_000, "mono", {"bits": 16}),
        ("a.flac", "flac", 48_000, "7.1", {"bits": 32}),
        ("a.mp3", "libmp3lame", 44_100, "stereo", {}),
        ("a.mp3", "libmp3lame", 8_000, "mono", {}),
        ("a.m4a", "aac", 44_100, "mono", {}),
        ("a.m4a", "alac", 48_000, "stereo", {"bits": 32}),
        ("a.mov", "pcm_s24le", 48_000, "stereo", {}),
        ("a.ogg", "libopus", 16_000, "mono", {}),
        ("a.opus", "libopus", 48_000, "stereo", {}),
        ("a.webm", "libopus", 48_000, "mono", {"live": "1"}),
    ],
)
def test_a_file_keeps_its_form(tmp_path, run, profile, caplog, name, codec, rate_hz, layout, options):
    source = record(tmp_path / name, codec, rate_hz, layout, **options)
    target = tmp_path / "out" / name
    assert run(source, target) == [target]
    (raw, facts, _), (output, new_facts, tags) = load(source), load(target)
    assert new_facts == facts
    assert tags.items() >= TAGS.items()
    assert_protected(output, raw, facts[1], profile)
    assert not caplog.messages


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("count", [2_400, 10_007])
def test_every_format_can_be_written_from_50_ms_up(tmp_path, run, profile, suffix, count):
    source = record(tmp_path / "a.wav", rate_hz=48_000, layout="stereo", count=count)
    [target] = run(source, tmp_path / f"b{suffix}")
    output = load(target)[0]
    if suffix == ".aac":
        # A bare AAC stream cannot say where the encoder's padding ends.
        output = output[1024 : 1024 + count]
    assert_protected(output, load(source)[0], 48_000, profile)


@pytest.mark.parametrize("suffix", [".opus", ".m4a", ".flac", ".ogg"])
@pytest.mark.parametrize("channels", range(3, 9))
def test_many_channels_keep_their_order(tmp_path, run, suffix, channels):
    layout = USUAL_LAYOUTS[channels - 1]
    source = record(tmp_path / "a.wav", rate_hz=48_000, layout=layout, count=9_600)
    raw, output = load(source)[0], load(run(source, tmp_path / f"b{suffix}")[0])[0]
    likeness = np.abs(np.fft.rfft(output.T)) @ np.abs(np.fft.rfft(raw.T)).T
    # Lossy codecs keep only the bass of the subwoofer's channel.
    # AAC has 6.1 only with the surround pair at the back, where it comes before the centre.
    wanted = [0, 1, 2, 3, 5, 6, 4] if (suffix, layout) == (".m4a", "6.1") else range(channels)
    full_band = [
        index for index, channel in enumerate(av.AudioLayout(layout).channels) if channel.name != "LFE"
    ]
    assert likeness.argmax(1)[full_band].tolist() == [wanted[index] for index in full_band]


def test_short_chunks_join_into_what_the_engine_gives_at_once(tmp_path, run, profile, monkeypatch):
    monkeypatch.setattr("vsmask_core.app.parallel.CHUNK_S", 2)
    source = record(tmp_path / "a.wav", "pcm_f32le", 8_000, count=70_001)
    [target] = run(source, tmp_path / "b.wav")
    expected = Protector(profile, 8_000, seed=1).feed(sf.read(source)[0])
    written = sf.read(target)[0]
    np.testing.assert_allclose(written, expected, atol=1e-4)


@pytest.mark.parametrize("count", [200_000, 160_001, 160_000])
def test_a_long_file_is_shared_out_without_a_seam(tmp_path, run, profile, monkeypatch, count):
    monkeypatch.setattr("vsmask_core.app.parallel.CHUNK_S", 10)
    source = record(tmp_path / "a.wav", "pcm_f32le", 8_000, count=count)
    raw, outputs, threads = sf.read(source)[0], [], torch.get_num_threads()
    for cores in (1, 3, threads):
        torch.set_num_threads(cores)
        outputs.append(sf.read(run(source, tmp_path / "b.wav", overwrite=True)[0])[0])
        assert torch.get_num_threads() == cores
    np.testing.assert_array_equal(outputs[0], outputs[1])
    first = Protector(profile, 8_000, seed=1).feed(raw[:80_320])
    second = Protector(profile, 8_000, seed=64_001).feed(raw[64_000:160_000])[16_000:]
    seam = first[-320:] + (second[:320] - first[-320:]) * np.linspace(0, 1, 320)
    np.testing.assert_allclose(outputs[0][:160_000], np.r_[first[:-320], seam, second[320:]], atol=1e-4)
    assert len(outputs[0]) == count


def test_vorbis_keeps_its_rate_and_tags(tmp_path, run):
    [first] = run(record(tmp_path / "a.wav", rate_hz=44_100), tmp_path / "b.ogg")
    [second] = run(first, tmp_path / "c.ogg")
    info = sf.info(second)
    assert (info.subtype, info.samplerate, info.frames) == ("VORBIS", 44_100, 8_003)
    assert load(second)[2].items() >= TAGS.items()


def test_a_voice_note_keeps_the_rate_in_its_header(tmp_path, run):
    [target] = run(record(tmp_path / "a.ogg", "libopus", 16_000), tmp_path / "b.ogg")
    assert (sf.info(target).samplerate, sf.info(target).frames) == (16_000, 8_003)


def test_only_a_seed_repeats_the_output(tmp_path, profile):
    source = record(tmp_path / "a.wav")
    profile.save(tmp_path / "me.vsmask")
    outputs = [
        protect(str(source), str(tmp_path / f"{index}.wav"), str(tmp_path / "me.vsmask"), seed=seed)[
            0
        ].read_bytes()
        for index, seed in enumerate([3, 3, None, None])
    ]
    assert outputs[0] == outputs[1]
    assert len(set(outputs)) == 3


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_24", "FLOAT"])
@pytest.mark.parametrize("gains", [(0, 0), (0, 1), (1, -1)])
def test_silence_stays_silent_and_every_other_channel_changes(tmp_path, run, subtype, gains):
    sf.write(tmp_path / "a.wav", voice(4_000, 16_000) * gains, 16_000, subtype)
    raw, output = sf.read(tmp_path / "a.wav")[0], sf.read(run(tmp_path / "a.wav", tmp_path / "b.wav")[0])[0]
    for channel, gain in enumerate(gains):
        assert np.std(output[:, channel] - raw[:, channel]) > 0.01 if gain else not output[:, channel].any()


def test_memory_does_not_grow_with_length(tmp_path, run, monkeypatch):
    # tracemalloc would count this block, whose pages are never touched.
    monkeypatch.setattr("vsmask_core.method.protector.WORKING_BYTES", 0)
    monkeypatch.setattr("vsmask_core.app.parallel.CHUNK_S", 2)
    sf.write(tmp_path / "a.wav", np.zeros(8_000 * 240, np.int16), 8_000)
    tracemalloc.start()
    run(tmp_path / "a.wav", tmp_path / "b.wav")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 8_000 * 240 * 4 / 2


@pytest.mark.parametrize(
    ("name", "options", "lost"),
    [
        ("b.opus", {"rate_hz": 44_100}, "44100 Hz (now 48000 Hz)"),
        ("b.mp3", {"rate_hz": 96_000}, "96000 Hz (now 48000 Hz)"),
        ("b.flac", {"codec": "pcm_f32le"}, "32 bits (now 24)"),
        ("b.aac", {}, "the tags artist, title"),
        ("b.m4a", {"layout": "3 channels"}, "layout 3 channels (now 3.0)"),
    ],
)
def test_what_a_format_cannot_hold_is_named(tmp_path, run, caplog, name, options, lost):
    run(record(tmp_path / "a.wav", **options), tmp_path / name)
    assert lost in caplog.text


def test_a_tag_that_could_hide_audio_is_dropped(tmp_path, run, caplog):
    source = record(tmp_path / "a.flac", "flac", tags={"backup": "UklGR" * 5_000})
    assert b"UklGR" not in run(source, tmp_path / "b.flac")[0].read_bytes()
    assert "the tags backup" in caplog.text


@pytest.mark.parametrize(
    ("suffix", "video_codec", "audio_codec"),
    [
        (".mp4", "libx264", "aac"),
        (".webm", "libvpx", "libopus"),
        (".mp3", "png", "libmp3lame"),
        (".flac", "png", "flac"),
        (".m4a", "png", "aac"),
    ],
)
def test_video_and_covers_are_copied(tmp_path, run, profile, caplog, suffix, video_codec, audio_codec):
    source = film(tmp_path / f"a{suffix}", video_codec, audio_codec, cover=video_codec == "png")
    [target] = run(source, tmp_path / f"b{suffix}")
    assert pictures(target) == pictures(source) != []
    assert_protected(load(target)[0], load(source)[0], 48_000, profile)
    assert not caplog.messages


@pytest.mark.parametrize("name", ["b.wav", "b.m4a", "b.webm"])
def test_video_that_does_not_fit_is_named(tmp_path, run, caplog, name):
    run(film(tmp_path / "a.mp4", "libx264", "aac"), tmp_path / name)
    assert "1 video track" in caplog.text


def test_a_phone_video_keeps_the_tag_that_apple_needs(tmp_path, run):
    with av.open(str(tmp_path / "a.mov"), "w") as container:
        video = container.add_stream("libx265", 10, {"x265-params": "log-level=none"}, width=64, height=64)
        video.cctx.codec_tag = "hvc1"
        track = add_audio(container, "aac", 48_000)
        container.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8), "rgb24")))
        encode(container, track, voice(4_800, 48_000))
        container.mux(video.encode(None) + track.encode(None))
    with av.open(str(run(tmp_path / "a.mov", tmp_path / "b.mov")[0])) as container:
        assert container.streams.video[0].codec_tag == "hvc1"


def test_subtitles_are_copied_where_they_fit(tmp_path, run, caplog):
    (tmp_path / "a.srt").write_text("1\n00:00:00,000 --> 00:00:00,100\nHello there\n")
    with av.open(str(tmp_path / "a.srt")) as text, av.open(str(tmp_path / "a.mkv"), "w") as container:
        subtitles = container.add_stream_from_template(text.streams[0])
        track = add_audio(container, "pcm_s16le", 48_000)
        packet = next(text.demux())
        packet.stream = subtitles
        container.mux(packet)
        encode(container, track, voice(4_800, 48_000))
    assert b"Hello there" in run(tmp_path / "a.mkv", tmp_path / "b.mkv")[0].read_bytes()
    assert not caplog.messages
    run(tmp_path / "a.mkv", tmp_path / "b.mp4")
    assert "1 subtitle track" in caplog.text


def test_chapters_survive_in_an_audiobook(tmp_path, run, caplog):
    [book] = run(film(tmp_path / "a.mkv", "mpeg4", "flac", extras=True), tmp_path / "b.m4b")
    caplog.clear()
    with av.open(str(run(book, tmp_path / "c.m4b")[0])) as container:
        assert container.chapters()[0]["metadata"] == {"title": "One"}
    assert not caplog.messages


def test_sound_stays_in_step_with_the_picture(tmp_path, run):
    source = film(tmp_path / "a.mkv", "mpeg4", "pcm_s16le", pieces_s=(0.2, 1.0))
    [target] = run(source, tmp_path / "b.mkv")
    with open_recording(target) as recording:
        count = sum(map(len, recording.read(48_000)))
        assert (recording.timeline.start_s, count / 48_000) == pytest.approx((0.2, 1.3), abs=0.002)


def test_no_unprotected_audio_survives(tmp_path, run, caplog):
    [target] = run(film(tmp_path / "a.mkv", "mpeg4", "flac", extras=True), tmp_path / "b.mkv")
    with av.open(str(target)) as container:
        assert [stream.type for stream in container.streams] == ["video", "audio"]
        assert container.chapters()[0]["metadata"] == {"title": "One"}
    assert b"unprotected" not in target.read_bytes()
    assert "1 other audio track; 1 attachment" in caplog.text


def assert_refused(run, source, target, match):
    before = {path: path.read_bytes() for path in source.parent.iterdir()}
    with pytest.raises(VSMaskError, match=match) as error:
        run(source, target)
    assert "\n" not in str(error.value)
    assert {path: path.read_bytes() for path in source.parent.iterdir()} == before


@pytest.mark.parametrize(
    ("suffix", "codec", "options"),
    [
        (".wav", "pcm_s16le", {}),
        (".aiff", "pcm_s16be", {}),
        (".flac", "flac", {}),
        (".mp3", "libmp3lame", {}),
        (".m4a", "aac", {}),
        (".m4a", "aac", {"movflags": "faststart"}),
        (".opus", "libopus", {}),
        (".webm", "libopus", {}),
    ],
)
def test_a_truncated_file_is_refused(tmp_path, run, suffix, codec, options):
    source = record(tmp_path / f"a{suffix}", codec, count=40_000, **options)
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 7 // 10])
    assert_refused(run, source, tmp_path / "b.wav", "cut short")


@pytest.mark.parametrize(
    ("make", "target", "match"),
    [
        (lambda path: None, "b.wav", "no file"),
        (lambda path: path.touch(), "b.wav", "empty"),
        (lambda path: path.write_text("Dear diary\n" * 99), "b.wav", "not audio"),
        (lambda path: sf.write(path, np.zeros(0), 16_000), "b.wav", "no samples"),
        (lambda path: sf.write(path, np.r_[np.zeros(40_000), np.nan], 8_000, "FLOAT"), "b.wav", "NaN"),
        (lambda path: record(path, rate_hz=4_000), "b.wav", "4000 Hz"),
        (lambda path: sf.write(path, np.zeros((99, 65)), 8_000), "b.wav", "65 channels"),
        (lambda path: record(path, layout="5.1"), "b.mp3", "6 channels"),
        (record, "b.txt", "no format"),
        (record, "a.wav/b.wav", "Cannot write"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(tmp_path, run, make, target, match):
    make(tmp_path / "a.wav")
    assert_refused(run, tmp_path / "a.wav", tmp_path / target, match)


def test_audio_too_long_for_aiff_is_refused(tmp_path, run, monkeypatch):
    monkeypatch.setattr("vsmask_core.media.encoding.MAX_AIFF_BYTES", 1_000)
    assert_refused(run, record(tmp_path / "a.wav", count=200_000), tmp_path / "b.aiff", "4 GiB")


def test_nothing_is_overwritten_unasked_and_the_input_never(tmp_path, run):
    source, target = record(tmp_path / "a.wav"), tmp_path / "b.wav"
    target.write_text("mine")
    assert_refused(run, source, target, "--overwrite")
    (tmp_path / "link.wav").hardlink_to(source)
    for same in (source, tmp_path / "link.wav", tmp_path):
        assert_refused(lambda *paths: run(*paths, overwrite=True), source, same, "never overwritten")
    run(source, target, overwrite=True)
    assert sf.info(target).frames == 8_003


def test_ctrl_c_keeps_the_old_output(tmp_path, run, monkeypatch):
    def feed(self, chunk):
        if len(chunk) < 32_000:  # the last of 13, so the first are written
            raise KeyboardInterrupt
        return chunk

    source, target = record(tmp_path / "a.wav", count=400_000), tmp_path / "b.wav"
    target.write_text("mine")
    monkeypatch.setattr(Protector, "feed", feed)
    monkeypatch.setattr("vsmask_core.app.parallel.CHUNK_S", 2)
    with pytest.raises(KeyboardInterrupt):
        run(source, target, overwrite=True)
    assert sorted(tmp_path.iterdir()) == [source, target]
    assert target.read_text() == "mine"


@pytest.mark.parametrize("name", ["b.wav", "b.m4a", "b.ogg", "b.webm"])
def test_a_disk_that_fills_up_leaves_nothing(tmp_path, run, name):
    resource = pytest.importorskip("resource")

    def run_cramped(*paths):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (5_000, limits[1]))
        try:
            run(*paths)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert_refused(
        run_cramped, record(tmp_path / "a.wav", count=32_000), tmp_path / name, "Cannot write.*space"
    )


def test_a_bad_file_does_not_stop_a_folder(tmp_path, run, caplog):
    (tmp_path / "in" / "día").mkdir(parents=True)
    for name in ("a bad.wav", ".DS_Store", "._z.wav", "notes.txt"):
        (tmp_path / "in" / name).write_text("text")
    record(tmp_path / "in" / "día" / "b.FLAC", "flac")
    record(tmp_path / "in" / "z.wav")
    with pytest.raises(VSMaskError, match=r"1 of 3 files .*: a bad\.wav"):
        run(tmp_path / "in", tmp_path / "out")
    assert set((tmp_path / "out").rglob("*.*")) == {tmp_path / "out/día/b.FLAC", tmp_path / "out/z.wav"}
    assert "notes.txt" in caplog.messages[0]
    assert "a bad.wav is not audio" in caplog.messages[-1]


def test_folders_that_are_left_out_are_named(tmp_path, run, caplog, monkeypatch):
    for name in ("in", "in/locked", "elsewhere"):
        (tmp_path / name).mkdir()
        record(tmp_path / name / "a.wav")
    (tmp_path / "in" / "linked").symlink_to(tmp_path / "elsewhere")

    def scandir(path, real=os.scandir):  # root could read it whatever its mode
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    assert run(tmp_path / "in", tmp_path / "out") == [tmp_path / "out" / "a.wav"]
    assert "linked: it is a link" in caplog.text
    assert "locked: Permission denied" in caplog.text


def test_a_format_that_cannot_be_written_becomes_wav_in_a_folder(tmp_path, run):
    (tmp_path / "a.amr").write_bytes(b"#!AMR\n" + (b"\x3c" + bytes(31)) * 20)
    assert run(tmp_path, tmp_path / "out") == [tmp_path / "out" / "a.amr.wav"]
    assert sf.info(tmp_path / "out" / "a.amr.wav").frames == 20 * 160


def test_an_output_folder_inside_the_input_must_hold_no_recording(tmp_path, run):
    record(tmp_path / "x.wav")
    assert run(tmp_path, tmp_path / "sub") == [tmp_path / "sub" / "x.wav"]
    original = record(tmp_path / "sub" / "x.wav", count=999).read_bytes()
    with pytest.raises(VSMaskError, match="never overwritten"):
        run(tmp_path, tmp_path / "sub", overwrite=True)
    assert (tmp_path / "sub" / "x.wav").read_bytes() == original
    with pytest.raises(VSMaskError, match="another folder"):
        run(tmp_path, tmp_path, overwrite=True)


@pytest.mark.parametrize("names", [("note.wma", "note.wma.wav"), ("Note.wma", "note.wma.WAV")])
def test_two_files_with_one_output_are_refused(tmp_path, run, names):
    for name in names:
        sf.write(tmp_path / name, voice(999, 16_000), 16_000, format="WAV")
    with pytest.raises(VSMaskError, match="would both become"):
        run(tmp_path, tmp_path / "out", overwrite=True)
    assert not (tmp_path / "out").exists()


def test_an_output_that_is_being_written_is_refused(tmp_path, run):
    source = record(tmp_path / "a.wav")
    with claimed(tmp_path / "b.wav"):
        assert_refused(
            lambda *paths: run(*paths, overwrite=True), source, tmp_path / "b.wav", "Another command"
        )


def test_a_link_that_leads_to_itself_gets_one_line(tmp_path, run, caplog):
    (tmp_path / "in").mkdir()
    source = record(tmp_path / "in" / "a.wav")
    for loop in (tmp_path / "in" / "loop.wav", tmp_path / "loop"):
        loop.symlink_to(loop)
    with pytest.raises(VSMaskError, match=r"1 of 2 files .*: loop\.wav"):
        run(tmp_path / "in", tmp_path / "in" / "out")
    with pytest.raises(VSMaskError, match="Cannot write"):
        run(source, tmp_path / "loop" / "b.wav")
    assert tmp_path / "in" / "loop.wav" in find_audio([tmp_path / "in"])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep names in Unicode")
@pytest.mark.parametrize("name", ["b.ogg", "b.wav"])
def test_a_folder_may_have_a_latin_1_name(tmp_path, profile, name):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    [target] = protect(record(folder / "a.wav"), folder / name, profile, progress=False)
    assert len(load(target)[0]) == 8_003


def test_a_vorbis_encoder_that_gives_up_gets_one_line(tmp_path, run, monkeypatch):
    def fail(*_):
        raise sf.LibsndfileError(2)

    monkeypatch.setattr(sf.SoundFile, "write", fail)
    assert_refused(run, record(tmp_path / "a.wav"), tmp_path / "b.ogg", "Cannot write")


def test_a_video_that_an_edit_list_trims_stays_trimmed(tmp_path, run):
    whole = film(tmp_path / "whole.mp4", "libx264", "aac", pieces_s=(0, 0.5))
    with av.open(str(whole)) as source, av.open(str(tmp_path / "a.mp4"), "w") as trimmed:
        copies = {stream: trimmed.add_stream_from_template(stream) for stream in source.streams}
        for packet in filter(lambda packet: packet.size, source.demux()):
            shift = round(0.3 / packet.time_base)
            packet.pts, packet.dts, packet.stream = (
                packet.pts - shift,
                packet.dts - shift,
                copies[packet.stream],
            )
            trimmed.mux(packet)
    _, rotation, pixels = pictures(whole)[3]
    for name in ("b.mkv", "b.mp4"):
        [target] = run(tmp_path / "a.mp4", tmp_path / name)
        shown = pictures(target)
        assert [time_s for time_s, *_ in shown] == pytest.approx(np.arange(7) / 10, abs=0.002)
        assert (shown[0][1], shown[0][2][0]) == pytest.approx((rotation, pixels[0]), abs=2)
        assert len(load(target)[0]) / 48_000 == pytest.approx(0.7, abs=0.002)


def test_a_screen_capture_in_flv_keeps_its_pictures(tmp_path, run):
    source = film(tmp_path / "a.flv", "libx264", "aac")
    assert len(pictures(run(source, tmp_path / "b.mp4")[0])) == 10


@pytest.mark.parametrize(("name", "kept"), [("b.flac", False), ("b.m4a", False), ("b.mp3", True)])
def test_a_gif_cover_is_kept_or_named(tmp_path, run, caplog, name, kept):
    [target] = run(film(tmp_path / "a.mp3", "gif", "libmp3lame", cover=True), tmp_path / name)
    assert (b"GIF8" in target.read_bytes(), "1 cover picture" not in caplog.text) == (kept, kept)


def test_a_broadcast_wav_keeps_its_timecode(tmp_path, run, caplog):
    tags = {"time_reference": "57600000", "originator": "Recorder", "origination_time": "10:30:00"}
    source = record(tmp_path / "a.wav", tags=tags, write_bext="1")
    assert load(run(source, tmp_path / "b.wav")[0])[2] == load(source)[2]
    assert load(source)[2]["time_reference"] == "57600000"
    assert not caplog.messages


def test_a_latin_1_title_stays_readable_and_is_named(tmp_path, run, caplog):
    source = record(tmp_path / "a.wav", tags={"title": "Caf#"})
    source.write_bytes(source.read_bytes().replace(b"Caf#", b"Caf\xe9"))
    assert load(run(source, tmp_path / "b.flac")[0])[2]["title"] == "Café"
    assert "the encoding of the tags title" in caplog.text


@pytest.mark.parametrize(("name", "codec", "tag"), [("a.m4a", "aac", "location"), ("a.flac", "flac", "GPS")])
def test_where_it_was_recorded_is_dropped_and_named(tmp_path, run, caplog, name, codec, tag):
    source = record(tmp_path / name, codec, tags=TAGS | {tag: "+48.8584+002.2945/"})
    assert "48.85" in str(load(source)[2])
    tags = load(run(source, tmp_path / "out" / name)[0])[2]
    assert "48.85" not in str(tags)
    assert tags.items() >= TAGS.items()
    assert f"the tags {tag}" in caplog.text


def test_what_decoding_changed_is_passed_on(tmp_path, run, caplog):
    source = record(tmp_path / "a.wav")
    source.write_bytes(2 * source.read_bytes())
    run(source, tmp_path / "b.wav")
    assert "two files joined" in caplog.text


@pytest.mark.parametrize("level", [0.002, 1.0])
def test_a_short_file_keeps_its_loudness_whatever_the_profile_does(make_profile, tmp_path, level):
    profile, raw = make_profile(), level * voice(32_000, 16_000)
    profile.predictor.write[1].bias.data.fill_(-0.5)
    sf.write(tmp_path / "in.wav", raw, 16_000, "FLOAT")
    protect(tmp_path / "in.wav", tmp_path / "out.wav", profile, progress=False)
    streamed, written = Protector(profile, 16_000).feed(raw), load(tmp_path / "out.wav")[0]
    before, untrimmed, after = (
        loudness(torch.from_numpy(x / level).T, 16_000) for x in (raw, streamed, written)
    )
    assert abs(untrimmed - before) > 2
    assert abs(after - before) < 0.1
