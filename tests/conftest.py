import os
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from vsmask_core.method.profile import Profile
from vsmask_core.method.settings import preset

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("seeded")


def forget_lazy_modules():
    # Hypothesis inspects every loaded module, which makes SpeechBrain's lazy aliases import missing packages.
    for name, module in list(sys.modules.items()):
        if type(module).__module__ == "speechbrain.utils.importutils":
            del sys.modules[name]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    forget_lazy_modules()
    # The notebooks take as long as all the rest, so one worker starts on them at once.
    items.sort(key=lambda item: item.path.name != "test_notebooks.py")


def pytest_runtest_call():
    forget_lazy_modules()


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Tests neither read the user's cached results nor leave any."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VSMASK_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def make_profile():
    """Unfitted profiles with seeded weights, scaled so that the gains really follow the input."""

    def make(name="live", **changes):
        torch.manual_seed(0)
        profile = Profile(preset(name, **changes))
        norms = [m for m in profile.modules() if isinstance(m, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d)]
        for norm in norms:
            norm.momentum = 1.0
        with torch.no_grad():
            norms[-1].weight.fill_(1.0)
            profile.predictor.train()(torch.randn(4, 400, 81), None)
        return profile.eval()

    return make


@pytest.fixture(scope="session")
def real_speech():
    """The folder with LibriSpeech that VSMASK_TEST_SPEECH names."""
    if "VSMASK_TEST_SPEECH" not in os.environ:
        pytest.skip("set VSMASK_TEST_SPEECH to a folder that holds LibriSpeech")
    return Path(os.environ["VSMASK_TEST_SPEECH"])
