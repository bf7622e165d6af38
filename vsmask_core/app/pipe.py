"""Protecting raw PCM on its way through a pipe."""

from io import BufferedIOBase
from typing import BinaryIO, cast

import numpy as np

from vsmask_core.errors import VSMaskError
from vsmask_core.method.protector import Protector

#: Each format's sample type, and its value at full scale.
PCM_FORMATS: dict[str, tuple[np.dtype, int]] = {
    "s16le": (np.dtype("<i2"), 32768),
    "f32le": (np.dtype("<f4"), 1),
}
READ_BYTES = 1 << 18


def protect_pipe(source: BinaryIO, sink: BinaryIO, protector: Protector, pcm_format: str) -> None:
    """Pass interleaved samples on as soon as they arrive, until `source` ends."""
    dtype, full_scale = PCM_FORMATS[pcm_format]
    frame_bytes = dtype.itemsize * protector.channels
    pending = b""
    # Unlike `read`, `read1` returns what has arrived without waiting for more.
    while arrived := cast(BufferedIOBase, source).read1(READ_BYTES):
        pending += arrived
        whole_bytes = len(pending) - len(pending) % frame_bytes
        samples = np.frombuffer(pending[:whole_bytes], dtype).reshape(-1, protector.channels)
        pending = pending[whole_bytes:]
        # The limiter keeps the samples under full scale, so none can wrap around.
        protected = protector.feed(samples.astype(np.float32) / full_scale) * full_scale
        sink.write((protected.round() if dtype.kind == "i" else protected).astype(dtype).tobytes())
        sink.flush()
    if pending:
        raise VSMaskError("The input ended within a sample. Check --format and --channels.")
