import os
import stat
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

from vsmask_core.errors import VSMaskError
from vsmask_core.method.profile import Profile, _from_version_1
from vsmask_core.method.protector import Protector
from vsmask_core.method.settings import preset

RELEASED = Path(__file__).parents[1] / "released"


@pytest.fixture(scope="module")
def saved(make_profile, tmp_path_factory):
    path = tmp_path_factory.mktemp("profile") / "me.vsmask"
    make_profile(width=4).save(path)
    return path


@pytest.mark.parametrize("name", ["live", "paper"])
def test_a_loaded_profile_protects_as_the_saved_one(make_profile, tmp_path, name):
    profile = make_profile(name, strength_db=3.5, width=4)
    profile.record = {"against": ["é"]}
    profile.save(tmp_path / "me.vsmask")
    loaded = Profile.load(tmp_path / "me.vsmask")
    assert (loaded.settings, loaded.record) == (profile.settings, profile.record)
    audio = 0.1 * np.random.default_rng(0).standard_normal(40_000)
    assert np.array_equal(*(Protector(p, 16_000, seed=0).feed(audio) for p in (profile, loaded)))


@pytest.mark.skipif(os.name == "nt", reason="Windows has no mode bits")
def test_only_the_owner_can_read_it(saved):
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600


def test_a_failed_save_keeps_the_old_profile(make_profile, tmp_path, monkeypatch):
    path = tmp_path / "me.vsmask"
    make_profile().save(path)
    before = path.read_bytes()

    def full_disk(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        make_profile(strength_db=1).save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


@given(share=st.floats(0, 0.999), truncate=st.booleans())
def test_damage_anywhere_gets_a_clear_error(saved, share, truncate):
    data = bytearray(saved.read_bytes())
    place = int(share * len(data))
    data[place] ^= 0x11
    damaged = saved.with_name("damaged.vsmask")
    damaged.write_bytes(data[:place] if truncate else data)
    with pytest.raises(VSMaskError, match="damaged or is not a profile"):
        Profile.load(damaged)


@pytest.mark.parametrize(
    ("metadata", "cause"), [(None, "not a profile"), ({"format": "vsmask-profile", "version": "3"}, "newer")]
)
def test_other_files_are_named_for_what_they_are(tmp_path, metadata, cause):
    save_file({"weight": torch.zeros(1)}, tmp_path / "other", metadata)
    with pytest.raises(VSMaskError, match=cause):
        Profile.load(tmp_path / "other")


@pytest.mark.parametrize(
    "changes",
    [
        {"strength_db": 0},
        {"strength_db": float("nan")},
        {"gap_s": 0.4},
        {"band_weights": (1, 1)},
        {"steps": 0},
    ],
)
def test_settings_that_cannot_work_are_refused(changes):
    with pytest.raises(VSMaskError, match=next(iter(changes))):
        preset("live", **changes)


def test_a_released_live_profile_counts_as_failed_even_after_it_is_saved_again(tmp_path):
    Profile.load(RELEASED / "engine.vsmask").save(tmp_path / "again.vsmask")
    for path in (RELEASED / "engine.vsmask", tmp_path / "again.vsmask"):
        with pytest.raises(VSMaskError, match=r"anyone can undo.*Fit again.*--allow-failed"):
            Protector(Profile.load(path), 16_000)


def test_a_released_paper_profile_keeps_its_record_and_its_pass():
    profile = Profile.load(RELEASED / "paper.vsmask")
    assert profile.settings == preset("paper", width=2, window_s=0.1, gap_s=0, emit_s=0.1)
    assert profile.record["check"]["protected_score"] == -0.5
    assert profile.record["verdict"]["outcome"] == "protected"


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        ({"protected_score": -0.1}, "failed"),
        ({"protected_accepted": 1}, "failed"),
        ({"raw_accepted": 2}, "inconclusive"),
    ],
)
def test_a_released_check_keeps_its_verdict(change, outcome):
    record = {"check": Profile.load(RELEASED / "paper.vsmask").record["check"] | change}
    _from_version_1({"settings": {"preset": "paper"}, "record": record})
    assert record["verdict"]["outcome"] == outcome


def test_settings_that_ask_for_a_huge_network_are_refused_before_it_is_built(
    make_profile, tmp_path, monkeypatch
):
    profile = make_profile("paper", width=2)
    profile.settings = replace(profile.settings, width=1024)
    profile.save(tmp_path / "huge.vsmask")
    monkeypatch.setattr(Profile, "__init__", lambda *_: pytest.fail("the network was built"))
    with pytest.raises(VSMaskError, match="damaged"):
        Profile.load(tmp_path / "huge.vsmask")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_profile_opens_in_a_folder_with_a_latin_1_name(make_profile, tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9") / "me.vsmask"
    make_profile(width=4).save(path)
    assert Profile.load(path).settings.width == 4


def test_only_unchanged_settings_get_further_rounds():
    assert preset().rounds == preset(quality_weight=preset().quality_weight, steps=None).rounds > 1
    assert preset(quality_weight=0.1).rounds == 1
    assert preset(quality_weight=0.1, rounds=2).rounds == 2
