"""Telling the user, while a stream runs, that its speech does not sound like the profile's speaker."""

import logging
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from vsmask_core.app.strangers import StrangerWatch
from vsmask_core.media.decoding import Samples
from vsmask_core.method.profile import Profile

#: How many chunks may wait to be heard. Only a pipe that runs far ahead of real time gets there.
MAX_WAITING = 100


class Lookout:
    """Listens on a thread of its own. It warns at the first stranger, and gives the count at the end."""

    def __init__(self, profile: Profile, rate_hz: int, advice: str = "") -> None:
        self.watch, self.advice = StrangerWatch(profile.record.get("voiceprint", {}), rate_hz), advice
        self.said: str | None = None
        self.thread = ThreadPoolExecutor(1)
        self.waiting: deque[Future[None]] = deque()

    def hear(self, chunk: Samples) -> None:
        """The next unprotected (samples, channels), which the caller must not change afterwards."""
        self.waiting.append(self.thread.submit(self._listen, chunk))
        while self.waiting and (self.waiting[0].done() or len(self.waiting) > MAX_WAITING):
            self.waiting.popleft().result()

    def _listen(self, chunk: Samples) -> None:
        self.watch.hear(chunk)
        if self.said is None:
            self._report()

    def _report(self) -> None:
        if self.watch.finding != self.said:
            self.said = self.watch.finding
            logging.getLogger(__name__).warning("%s", f"{self.said} {self.advice}".rstrip())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.thread.shutdown()
        for listening in self.waiting:
            listening.result()
        self._report()
