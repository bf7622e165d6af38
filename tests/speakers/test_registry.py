import subprocess
import sys
from pathlib import Path

import pytest
import torch

from vsmask_core import shipped
from vsmask_core.errors import VSMaskError
from vsmask_core.speakers import campplus
from vsmask_core.speakers.compact import CompactEncoder
from vsmask_core.speakers.registry import load_encoder


@pytest.fixture
def compact_file(tmp_path):
    encoder = CompactEncoder("surrogate_resnet", "resnet", 4)
    path = tmp_path / "surrogate_resnet.safetensors"
    shipped.save_weights(path, encoder.network, encoder.settings)
    return path


def test_a_compact_encoder_loads_by_name_folder_or_file(compact_file, monkeypatch):
    encoders = [load_encoder(f"surrogate_resnet={path}") for path in (compact_file, compact_file.parent)]
    monkeypatch.setattr(shipped, "WEIGHTS_DIR", compact_file.parent)
    encoders.append(load_encoder("surrogate_resnet"))
    assert [encoder.settings["width"] for encoder in encoders] == [4, 4, 4]


def test_only_the_encoder_asked_for_is_imported(compact_file):
    script = (
        "import sys; from vsmask_core.speakers.registry import load_encoder;"
        "load_encoder(sys.argv[1]); print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, f"surrogate_resnet={compact_file}"]
    modules = set(subprocess.check_output(command, text=True, cwd=Path(__file__).parents[2]).split())
    assert "vsmask_core.speakers.compact" in modules
    assert not modules & {"speechbrain", "vsmask_core.speakers.campplus", "vsmask_core.speakers.ge2e"}


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(VSMaskError, match=r"'xvector'.*campplus, ecapa, ge2e, surrogate_ecapa"):
        load_encoder("xvector")


@pytest.mark.parametrize("name", ["campplus", "ecapa", "ge2e", "demo_judge"])
@pytest.mark.parametrize(
    ("file", "cause"), [("", "There is no file"), ("text.pt", "is damaged"), ("other.pt", "is damaged")]
)
def test_unusable_weights_get_one_line_with_the_alternatives(name, file, cause, tmp_path):
    (tmp_path / "text.pt").write_text("<html>Sign in</html>")
    torch.save({"model_state": {}}, tmp_path / "other.pt")
    with pytest.raises(VSMaskError, match=f"^.*{cause}.*{name}=PATH.*surrogate_resnet.*$"):
        load_encoder(f"{name}={tmp_path / file}")


def test_a_failed_download_names_the_alternatives(website, tmp_path, monkeypatch):
    monkeypatch.delenv("VSMASK_CAMPPLUS", raising=False)
    monkeypatch.setenv("VSMASK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(campplus, "URL", f"{website[1]}/missing.pt")
    with pytest.raises(VSMaskError, match=r"^Cannot download.*campplus=PATH.*ecapa, ge2e.*$"):
        load_encoder("campplus")


@pytest.mark.parametrize(
    "clips", [torch.zeros(1600, 1), [torch.zeros(1600, 1)], torch.zeros(1600), [torch.zeros(0)]]
)
def test_embedding_refuses_a_wrong_shape(clips):
    with pytest.raises(VSMaskError, match="shape"):
        load_encoder("surrogate_resnet").embed(clips)


def test_loading_leaves_the_global_generator_alone():
    """A plugin in another thread may have seeded it."""
    before = torch.get_rng_state()
    load_encoder("surrogate_frames")
    assert torch.equal(torch.get_rng_state(), before)
