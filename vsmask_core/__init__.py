"""Real-time protection against voice cloning.

import vsmask_core as vsmask

profile = vsmask.fit("recordings/")
profile.save("me.vsmask")
vsmask.protect("talk.wav", "talk-protected.wav", profile)
"""

from importlib import import_module
from typing import Any

# Imported on first use, so that `vsmask --help` does not wait for torch, nor `protect` for SpeechBrain.
_MODULES = {
    "fit": "app.fit",
    "protect": "app.files",
    "Profile": "method.profile",
    "Protector": "method.protector",
    "VSMaskError": "errors",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
