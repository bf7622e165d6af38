"""What runs on the sound card's thread: microphone in, and protected speech or silence out."""

import math
from collections import deque
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vsmask_core.method.protector import Protector

METER_FLOOR_DB = -60
METER_CELLS = 20
METER_FALL_DB_PER_S = 40


class Relay:
    """A sounddevice callback. It starts muted, and after a fault it stays silent for good."""

    def __init__(self, protector: Protector) -> None:
        self.protector = protector
        self.rate_hz = protector.engine.framing.rate_hz
        self.muted = True
        self.fault: Exception | None = None
        #: Counts every callback, so that a device that has stopped can be told from one that is muted.
        self.blocks = 0
        #: The unprotected blocks that were sent, until another thread takes them to listen for strangers.
        self.heard: deque[NDArray[np.float32]] = deque()
        self.sent_s = 0.0
        self.compute_s = 0.0
        self.dropouts = 0
        self.level_db = float(METER_FLOOR_DB)
        #: From the microphone's converter to the output's. None where the driver has no clock.
        self.delay_s: float | None = None

    def __call__(
        self, heard: NDArray[np.float32], output: NDArray[np.float32], count: int, times: Any, trouble: Any
    ) -> None:
        """`heard` is (samples, 1) and `output` (samples, channels). `trouble` is true after a dropout."""
        # Silence comes first: the buffer arrives uninitialised, and a driver may have used it for the input.
        output.fill(0)
        self.blocks += 1
        if self.muted or self.fault:
            return
        try:
            started_s = perf_counter()
            output[:] = self.protector.feed(heard)
            self.heard.append(heard.copy())
            self.compute_s += perf_counter() - started_s
            self.sent_s += count / self.rate_hz
            self.dropouts += bool(trouble)
            peak_db = 20 * math.log10(max(float(np.abs(output).max()), 10 ** (METER_FLOOR_DB / 20)))
            self.level_db = max(peak_db, self.level_db - METER_FALL_DB_PER_S * count / self.rate_hz)
            if times.inputBufferAdcTime and times.outputBufferDacTime > times.inputBufferAdcTime:
                self.delay_s = times.outputBufferDacTime - times.inputBufferAdcTime
        except Exception as error:
            output.fill(0)
            self.fault = error

    def status(self) -> str:
        """One line: the level that is sent, the delay, the share of time spent computing, the dropouts."""
        meter = "#" * round(METER_CELLS * (1 - self.level_db / METER_FLOOR_DB))
        delay = "unknown" if self.delay_s is None else f"{1000 * self.delay_s:3.0f} ms"
        load = self.compute_s / self.sent_s if self.sent_s else 0
        level = f"[{meter:{METER_CELLS}}] {self.level_db:3.0f} dB"
        return f"{level}  delay {delay}  load {load:3.0%}  dropouts {self.dropouts}"
