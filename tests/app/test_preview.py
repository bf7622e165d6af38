import base64
import io
import re
import stat

import numpy as np
import pytest
import soundfile as sf

from vsmask_core.app import preview
from vsmask_core.cli import main
from vsmask_core.errors import VSMaskError
from vsmask_core.method.profile import Profile
from vsmask_core.method.protector import Protector
from vsmask_core.method.settings import preset
from vsmask_core.study.corpus import demo_voices
from vsmask_core.training.check import Check

RECORDINGS = [str(clip.path) for clip in demo_voices().select("defender", "heart")[:5]]


@pytest.fixture(scope="module")
def fitted():
    with pytest.warns(UserWarning, match="Check: "):
        return preview.fit(RECORDINGS, steps=1, rounds=1, seed=0, progress=False)


def test_the_page_plays_each_profile_that_is_saved_beside_it(
    fitted, make_profile, tmp_path, monkeypatch, capsys
):
    def quick_fit(paths, quality_weight, rounds, steps, seed):
        profile = make_profile(quality_weight=quality_weight, strength_db=2 + len(made))
        profile.record = fitted.record
        return made.append(profile) or profile

    made, folder = [], tmp_path / "<i>"
    monkeypatch.setattr(preview, "fit", quick_fit)
    assert main(["preview", *RECORDINGS, "-o", str(folder), "--seed", "4"]) == 3
    verdict = Check(**fitted.record["check"]).verdict
    assert f"cleaner.vsmask: {verdict}" in capsys.readouterr().out
    assert [stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()] == [0o600] * 4

    page = (folder / "preview.html").read_text("utf-8")
    assert "<i>" not in page and page.count(f'class="verdict {verdict}"') == 3
    players = re.findall(r'aria-label="(\w+)" src="data:audio/flac;base64,([^"]*)"', page)
    clips = {name: sf.read(io.BytesIO(base64.b64decode(data)))[0] for name, data in players}
    original, weights = clips.pop("original"), []
    for name, clip in clips.items():
        profile = Profile.load(folder / f"{name}.vsmask")
        weights.append(profile.settings.quality_weight)
        profile.record = {}
        expected = Protector(profile, 48_000, seed=4).feed(original)
        assert np.linalg.norm(clip - expected) < 0.05 * np.linalg.norm(clip - original)
    assert weights[0] < weights[1] == preset().quality_weight < weights[2]


def test_nothing_is_fitted_if_a_profile_is_in_the_way(tmp_path, monkeypatch, capsys):
    (tmp_path / "cleaner.vsmask").write_text("mine")
    monkeypatch.setattr(preview, "fit", None)
    assert main(["preview", *RECORDINGS, "-o", str(tmp_path)]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"cleaner.vsmask": "mine"}


def test_too_little_speech_leaves_nothing(tmp_path):
    with pytest.raises(VSMaskError, match="s of speech"):
        preview.preview(RECORDINGS[:1], tmp_path / "preview")
    assert not any(tmp_path.iterdir())
