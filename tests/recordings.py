"""Recordings that tests make for themselves."""

from fractions import Fraction

import av
import numpy as np

from vsmask_core.media.decoding import open_recording
from vsmask_core.media.formats import depth

TAGS = {"title": "Café à deux", "artist": "Zoë"}


def voice(count, rate_hz, channels=1):
    """Harmonics under 3 kHz, which every codec keeps, with another pitch in each channel."""
    phase = 2 * np.pi * np.outer(np.arange(count) / rate_hz, 150 + 10 * np.arange(channels))
    return sum(0.03 * np.sin(n * phase + n * n) for n in range(1, 12)).astype(np.float32)


def add_audio(container, codec, rate_hz, layout="mono"):
    return container.add_stream(codec, rate_hz, layout=layout)


def encode(container, track, samples, start=0):
    frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "flt", track.cctx.layout.name)
    frame.rate, frame.pts, frame.time_base = track.cctx.rate, start, Fraction(1, track.cctx.rate)
    container.mux(track.encode(frame))


def record(
    path, codec="pcm_s16le", rate_hz=16_000, layout="mono", count=8_003, bits=None, tags=TAGS, **options
):
    with av.open(str(path), "w", container_options=options) as container:
        track = add_audio(container, codec, rate_hz, layout)
        if bits:
            track.cctx.format = f"s{bits}" + "p" * (codec == "alac")
        container.metadata.update(tags)
        encode(container, track, voice(count, rate_hz, track.cctx.channels))
        container.mux(track.encode(None))
    return path


def load(path):
    with open_recording(path) as recording:
        tags = recording.container.metadata | recording.track.metadata
        facts = recording.track.codec_context.codec.canonical_name, recording.rate_hz, depth(recording)
        samples = np.concatenate(list(recording.read(recording.rate_hz)))
        return samples, facts, {name.lower(): value for name, value in tags.items()}


def film(path, video_codec, audio_codec, *, extras=False, pieces_s=(0,), cover=False):
    """A second of video, with half a second of sound from each of `pieces_s`."""
    with av.open(str(path), "w", "mp4" if path.suffix == ".m4a" else None) as container:
        video = container.add_stream(video_codec, 10, width=32, height=32)
        if cover:
            video.cctx.pix_fmt, video.disposition = (
                "rgb8" if video_codec == "gif" else "rgb24",
                av.stream.Disposition.attached_pic.value,
            )
        elif path.suffix == ".mp4":
            video.set_display_rotation(90)
        tracks = [add_audio(container, audio_codec, 48_000) for _ in range(1 + extras)]
        if extras:
            container.add_attachment("raw.wav", "audio/wav", b"unprotected" * 10)
            container.set_chapters(
                [{"id": 1, "start": 0, "end": 1, "time_base": Fraction(1), "metadata": {"title": "One"}}]
            )
        for index in range(1 if cover else 10):
            picture = np.full((32, 32, 3), 20 * index, np.uint8)
            container.mux(video.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(video.encode(None))
        for track in tracks:
            for start_s in pieces_s:
                encode(container, track, voice(24_000, 48_000), round(48_000 * start_s))
            container.mux(track.encode(None))
    return path


def pictures(path):
    with av.open(str(path)) as container:
        return [
            (frame.time, frame.rotation, frame.to_ndarray().tobytes()) for frame in container.decode(video=0)
        ]


def jingle(duration_s, seed=0, rate_hz=16_000):
    """Plucked chords and a drum, (samples,)."""
    random, times_s = np.random.default_rng(seed), np.arange(rate_hz // 2) / rate_hz
    overtones, roll_off = np.arange(1, 9)[:, None, None], random.uniform(0.5, 2)
    beats = []
    for _ in range(2 * duration_s):
        pitches_hz = 110 * 2 ** (random.integers(0, 30, (3, 1)) / 12)
        chord = (np.sin(2 * np.pi * overtones * pitches_hz * times_s) / overtones**roll_off).sum((0, 1))
        beats.append(chord * np.exp(-3 * times_s) + random.normal(size=len(times_s)) * np.exp(-40 * times_s))
    music = np.concatenate(beats)
    return (0.05 * music / music.std()).astype(np.float32)
