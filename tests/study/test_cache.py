import numpy as np
import pytest
import torch

from vsmask_core.errors import VSMaskError
from vsmask_core.study import cache
from vsmask_core.study.cache import digest, empty_cache, remembered


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("VSMASK_CACHE", str(tmp_path / "cache"))


@pytest.mark.parametrize(
    ("importing", "door", "listing"),
    [
        ("from package.part import GAIN", "__init__.py", "from package.part.inner import GAIN"),
        ("from package.part import GAIN", "__init__.pyi", "from .inner import GAIN as GAIN"),
        ("from package import part", "__init__.pyi", "from .inner import GAIN as GAIN"),
        ("import package.part.inner", "__init__.py", ""),
        ("from .part import inner", "__init__.py", ""),
    ],
)
def test_the_code_digest_sees_through_a_package(tmp_path, monkeypatch, importing, door, listing):
    part = tmp_path / "package" / "part"
    part.mkdir(parents=True)
    monkeypatch.setattr(cache, "PACKAGE_DIR", part.parent)
    (part.parent / "outer.py").write_text(importing)
    (part / "__init__.py").touch()
    (part / door).write_text(listing)
    digests = []
    for gain, unused in ((1, 1), (1, 2), (2, 2)):
        (part / "inner.py").write_text(f"GAIN = {gain}")
        (part / "unused.py").write_text(f"GAIN = {unused}")
        digests.append(cache.code_digest.__wrapped__("package.outer"))
    assert digests[0] == digests[1] != digests[2]


def test_a_long_array_is_hashed_whole():
    assert digest(np.zeros(5_000)) != digest(np.eye(1, 5_000, 2_500)[0])


@pytest.mark.parametrize(
    "damage",
    [
        lambda old: b"",
        lambda old: old[:-100],
        lambda old: b"text",
        lambda old: old[:9_000] + b"\xff" + old[9_001:],
    ],
)
def test_a_damaged_entry_is_recomputed(tmp_path, damage):
    calls = []

    def result():
        return remembered("kind", "model", [1], lambda: calls.append(1) or torch.zeros(5_000))

    result()
    (entry,) = tmp_path.rglob("*.pt")
    entry.write_bytes(damage(entry.read_bytes()))
    assert not result().any() and not result().any()
    assert len(calls) == 2


def test_a_cache_that_cannot_be_written_gets_one_line(tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(VSMaskError, match=r"^Cannot write to the cache .* VSMASK_CACHE\.$"):
        remembered("kind", "model", [1], lambda: 1)


def test_timing_starts_from_an_empty_cache_and_spares_the_real_one():
    assert remembered("kind", "model", [1], lambda: "old") == "old"
    with empty_cache():
        assert remembered("kind", "model", [1], lambda: "new") == "new"
    assert remembered("kind", "model", [1], lambda: "newer") == "old"
