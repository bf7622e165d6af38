"""A live session at the terminal: open the devices, check the routing, show the meter."""

import math
import sys
import time
from contextlib import suppress

import numpy as np
import sounddevice
import torch

from vsmask_core.app.devices import Device
from vsmask_core.app.lookout import Lookout
from vsmask_core.app.relay import Relay
from vsmask_core.app.startup import uncollected
from vsmask_core.app.strangers import encoder
from vsmask_core.errors import VSMaskError
from vsmask_core.method.profile import Profile
from vsmask_core.method.protector import Protector
from vsmask_core.method.settings import FIT_RATE_HZ

POLL_S = 0.1
# Counted in polls and not on the clock, so that a machine that was suspended does not look like a fault.
STALLED_POLLS = 50
#: How far the delay may grow over its lowest before the waiting speech is dropped.
MAX_BACKLOG_S = 0.15
SILENT = "The output is silent, but a call may switch to the real microphone: mute it."


def _check_routing() -> None:
    print(
        "Routing check: VSMask is sending silence. Speak, and watch the microphone meter of your call.\n"
        "Does the call hear nothing at all? [y/N] ",
        end="",
        file=sys.stderr,
        flush=True,
    )
    answer = sys.stdin.readline()
    if not answer:
        raise VSMaskError("The routing check got no answer. Run this in a terminal, or pass --no-check.")
    if answer.strip().lower() not in ("y", "yes"):
        raise VSMaskError(
            "A call that hears you now uses your real microphone, unprotected. "
            "Choose the virtual microphone in its settings, and start again."
        )


def _watch(stream: sounddevice.Stream, relay: Relay, lookout: Lookout, duration_s: int | None) -> None:
    """Show the meter until the time is up, and raise on a fault."""
    blocks, idle_polls, lowest_delay_s = relay.blocks, 0, math.inf
    while duration_s is None or relay.sent_s < duration_s:
        time.sleep(POLL_S)
        if relay.fault:
            raise VSMaskError(f"The protection failed ({relay.fault}). {SILENT} Then start again.")
        if heard := [relay.heard.popleft() for _ in range(len(relay.heard))]:
            lookout.hear(np.concatenate(heard))
        # Some drivers end the stream when a device is unplugged, and others just stop calling.
        idle_polls = idle_polls + 1 if relay.blocks == blocks else 0
        blocks = relay.blocks
        if not stream.active or idle_polls > STALLED_POLLS:
            raise VSMaskError(
                f"A sound device has stopped. {SILENT} Then reconnect the device and start again."
            )
        if delay_s := relay.delay_s:
            lowest_delay_s = min(lowest_delay_s, delay_s)
            # Speech that piles up during a dropout would otherwise make the rest of the call that much later.
            if delay_s > lowest_delay_s + MAX_BACKLOG_S:
                stream.abort()
                relay.delay_s, lowest_delay_s = None, math.inf
                relay.dropouts += 1
                stream.start()
        if sys.stderr.isatty():
            print(relay.status(), end="\r", file=sys.stderr, flush=True)


def run_live(
    profile: Profile,
    microphone: Device,
    output: Device,
    *,
    rate_hz: int | None,
    buffer_s: float,
    check_routing: bool,
    duration_s: int | None,
) -> None:
    """Play the protected microphone into `output` until Ctrl-C, or for `duration_s`."""
    rate_hz = rate_hz or output.rate_hz
    relay = Relay(Protector(profile, rate_hz, allow_failed=True))
    block_samples = relay.protector.engine.framing.block_samples
    # Torch's first calls are slow, and so is a full collection of the objects that importing it made.
    with uncollected():
        Protector(profile, rate_hz, allow_failed=True).feed(np.zeros(block_samples, np.float32))
        encoder().embed([torch.zeros(FIT_RATE_HZ)])
    try:
        with sounddevice.Stream(
            rate_hz,
            block_samples,
            device=(microphone.index, output.index),
            channels=(1, min(2, output.channels)),
            dtype="float32",
            latency=buffer_s,
            callback=relay,
        ) as stream:
            if check_routing:
                _check_routing()
            print(
                f"Protecting {microphone.name} into {output.name} at {rate_hz} Hz. Ctrl-C stops.",
                file=sys.stderr,
            )
            relay.muted = False
            try:
                with Lookout(profile, rate_hz) as lookout, suppress(KeyboardInterrupt):
                    _watch(stream, relay, lookout, duration_s)
            finally:
                relay.muted = True
                print(relay.status(), file=sys.stderr)
    except sounddevice.PortAudioError as error:
        raise VSMaskError(
            f"Cannot connect {microphone.name} to {output.name} ({error.args[0]}). "
            "Choose two devices of one host API from `vsmask live --list`, or another --rate."
        ) from error
