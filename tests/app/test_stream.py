import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from vsmask_core.app.pipe import PCM_FORMATS, protect_pipe
from vsmask_core.errors import VSMaskError
from vsmask_core.method.protector import Protector


class Trickle(io.BytesIO):
    """A pipe that cuts its content within samples."""

    def read1(self, size):
        return super().read1(1 if self.tell() < 9 else 333)


@pytest.mark.parametrize("pcm_format", PCM_FORMATS)
@pytest.mark.parametrize("channels", [1, 3])
def test_reads_that_split_samples_give_what_the_engine_gives(make_profile, pcm_format, channels):
    profile, (dtype, full_scale) = make_profile(), PCM_FORMATS[pcm_format]
    loud = (np.random.default_rng(0).uniform(-1, 1, (800, channels)) * full_scale).astype(dtype)
    sink = io.BytesIO()
    protect_pipe(Trickle(loud.tobytes()), sink, Protector(profile, 16_000, channels, seed=1), pcm_format)
    output = np.frombuffer(sink.getvalue(), dtype).reshape(-1, channels) / full_scale
    expected = Protector(profile, 16_000, channels, seed=1).feed(loud / full_scale)
    np.testing.assert_allclose(output, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("content", "match", "sent_bytes"),
    [(bytes(9), "within a sample", 8), (np.float32([0, np.nan]).tobytes(), "NaN", 0)],
)
def test_bad_input_is_refused(make_profile, content, match, sent_bytes):
    sink = io.BytesIO()
    with pytest.raises(VSMaskError, match=match):
        protect_pipe(io.BytesIO(content), sink, Protector(make_profile(), 16_000), "f32le")
    assert sink.getvalue() == bytes(sent_bytes)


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
