"""What someone gets who installs no extra, only to protect their voice."""

import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
import torch
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from torchaudio.functional import loudness

from vsmask_core.media.audio import read_speech
from vsmask_core.study.corpus import demo_voices

ROOT = Path(__file__).parents[1]


def base_distributions():
    """The project's dependencies, and theirs."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    wanted, seen = list(map(Requirement, project["dependencies"])), set()
    while wanted:
        requirement = wanted.pop()
        if requirement in seen:
            continue
        seen.add(requirement)
        try:
            needs = list(map(Requirement, metadata.requires(requirement.name) or []))
        except metadata.PackageNotFoundError:  # conda's packages do not bring all that they declare
            continue
        for extra in {"", *requirement.extras}:
            wanted += [need for need in needs if not need.marker or need.marker.evaluate({"extra": extra})]
    return {canonicalize_name(requirement.name) for requirement in seen} | {project["name"]}


@pytest.fixture(scope="module")
def vsmask():
    """Runs the command in a Python that can import the base dependencies only."""
    base = base_distributions()
    hidden = [
        module
        for module, owners in metadata.packages_distributions().items()
        if base.isdisjoint(map(canonicalize_name, owners)) and module not in sys.stdlib_module_names
    ]
    assert "pandas" in hidden
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({hidden})); from vsmask_core.cli import run; run()"
    )
    return lambda *argv: subprocess.run(
        [sys.executable, "-c", script, *argv], cwd=ROOT, capture_output=True, text=True
    )


def test_a_voice_is_fitted_and_protected_and_keeps_its_loudness(vsmask, tmp_path):
    corpus, profile = demo_voices(), tmp_path / "me.vsmask"
    recordings = [clip.path for clip in corpus.select("defender", "michael")]
    fit = vsmask("fit", *recordings, "-o", profile, "--steps", "100", "--seed", "0")
    assert fit.stdout.startswith("Check: "), fit.stderr
    assert fit.returncode == (0 if fit.stdout.startswith("Check: protected") else 3)

    clips = corpus.select("test", "michael")
    options = ["--profile", profile, "--seed", "0", "--allow-failed"]
    done = vsmask("protect", clips[0].path.parent, tmp_path / "out", *options)
    assert done.returncode == 0, done.stderr
    raw = torch.cat([clip.load() for clip in clips])
    protected = torch.cat([read_speech(tmp_path / "out" / clip.path.name) for clip in clips])
    assert (protected - raw).std() > 0.2 * raw.std()
    assert abs(loudness(protected[None], 16_000) - loudness(raw[None], 16_000)) < 1


def test_the_audit_names_the_extra_that_it_needs(vsmask):
    done = vsmask("audit", "a.wav", "--profile", "me.vsmask", "-o", "page.html")
    assert done.returncode == 1
    assert "study extra" in done.stderr
    assert done.stderr.count("\n") == 1
