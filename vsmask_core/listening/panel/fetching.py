"""The one large download that the panel may need: wav2vec2, for the kNN cloners."""

import io
from threading import Thread
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from tqdm import tqdm

from vsmask_core.cloners.compact.knn_vc import KnnVc
from vsmask_core.cloners.knn import KnnFrames
from vsmask_core.cloners.wav2vec2 import HUB_ID
from vsmask_core.errors import VSMaskError
from vsmask_core.listening.panel.progress import Progress, Report

WEIGHTS_NAME = "model.safetensors"
SIZE_MB = 378
REPORT_EVERY_S = 0.25


def needs_download(spec: str) -> bool:
    """For a cloner as `load_cloner` names it. One that is given a folder has its model there."""
    cached = isinstance(try_to_load_from_cache(HUB_ID, WEIGHTS_NAME), str)
    return spec in (KnnFrames.name, KnnVc.name) and not cached


class Download(Thread):
    """The hub's client cannot be stopped from outside, so it gets a thread that nobody has to wait for."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.error: Exception | None = None
        self._bars: list[tqdm] = []
        self.start()

    def run(self) -> None:
        bars = self._bars

        class Unseen(tqdm):
            def __init__(self, **options: Any) -> None:
                super().__init__(**options | {"file": io.StringIO(), "disable": False})
                bars.append(self)

        try:
            hf_hub_download(HUB_ID, WEIGHTS_NAME, tqdm_class=Unseen)
        except Exception as error:  # Each of the client's transports has errors of its own.
            self.error = error

    def follow(self, report: Report) -> None:
        while self.is_alive():
            received_mb = max((bar.n for bar in self._bars), default=0) // 10**6
            report(Progress(f"Downloading {HUB_ID}, once", int(received_mb), SIZE_MB, "MB"))
            self.join(REPORT_EVERY_S)
        if self.error:
            raise VSMaskError(
                f"Could not download {HUB_ID} ({type(self.error).__name__}). "
                "Check the connection to huggingface.co and the free space, or choose another cloner."
            )
