import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from ctypes.util import find_library
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from vsmask_core.app.lookout import Lookout
from vsmask_core.app.relay import Relay
from vsmask_core.app.strangers import voiceprint
from vsmask_core.method.protector import Protector
from vsmask_core.study.corpus import demo_voices

RATE_HZ = 16_000
WINDOW_SAMPLES = 800
TONES_HZ = (500, 5_000)
AMPLITUDE = 0.1
PCM_OPTIONS = ["--raw", "--format=s16le", f"--rate={RATE_HZ}", "--channels=1", "--latency-msec=50"]
TIMES = SimpleNamespace(inputBufferAdcTime=7.0, outputBufferDacTime=7.042)
# PortAudio 19.6 fails an assertion if every device that is listed can be opened.
ALSA_CONFIG = """
pcm.mic { type pulse device "room.monitor" }
pcm.cable { type pulse device "cable" }
pcm.unusable { type none }
"""
PULSEAUDIO = "pulseaudio -n --exit-idle-time=-1 --realtime=no --high-priority=no --disable-shm"
#: Each server's programs, and the options that the manual gives its sinks. With its policy alone, WirePlumber
#: opens no real device.
SERVERS = {
    "pulseaudio": ([[*PULSEAUDIO.split(), "--load=module-native-protocol-unix"]], ["norewinds=1"]),
    "pipewire": ([["pipewire"], ["wireplumber", "-c", "policy.conf"], ["pipewire-pulse"]], []),
}
# Only so that a broken build fails and does not hang.
PATIENCE_S = 300
SOAK_S = 600


def block(relay, heard, trouble=False, times=TIMES):
    output = np.repeat(heard, 2, axis=1)
    relay(heard, output, len(heard), times, trouble)
    return output


@pytest.fixture
def heard():
    return np.random.default_rng(0).uniform(-0.1, 0.1, (160, 1)).astype(np.float32)


def test_the_relay_is_silent_until_unmuted_and_then_protects(make_profile, heard):
    profile = make_profile()
    relay = Relay(Protector(profile, RATE_HZ, seed=1))
    assert not block(relay, heard).any()
    relay.muted = False
    expected = Protector(profile, RATE_HZ, seed=1).feed(heard)
    np.testing.assert_array_equal(block(relay, heard), np.repeat(expected, 2, axis=1))
    # The driver reuses its buffer, so what waits to be heard must be a copy.
    [waiting] = relay.heard
    assert np.array_equal(waiting, heard) and not np.shares_memory(waiting, heard)


def test_a_fault_silences_the_relay_for_good(make_profile, heard):
    relay = Relay(Protector(make_profile(), RATE_HZ))
    relay.muted = False
    assert not block(relay, heard * np.nan).any()
    assert not block(relay, heard).any()
    assert "NaN" in str(relay.fault)


def test_the_status_shows_level_delay_and_dropouts(make_profile, heard):
    relay = Relay(Protector(make_profile(), RATE_HZ))
    relay.muted = False
    block(relay, 0 * heard, times=SimpleNamespace(inputBufferAdcTime=0, outputBufferDacTime=7))
    assert re.fullmatch(r"\[ +\] -60 dB  delay unknown .* dropouts 0", relay.status())
    for trouble in (True, False, True):
        block(relay, heard, trouble)
    assert re.fullmatch(r"\[#+ +\] +-\d+ dB  delay  42 ms .* dropouts 2", relay.status())


@pytest.mark.skipif(not find_library("portaudio"), reason="needs libportaudio2")
def test_the_session_points_out_another_voice(make_profile, caplog, monkeypatch):
    from vsmask_core.app import live

    own, other = (
        torch.cat([clip.load() for clip in demo_voices().select("defender", name)[:4]])
        for name in ("heart", "michael")
    )
    profile = make_profile(width=8)
    profile.record["voiceprint"] = voiceprint(own)
    relay, seconds = Relay(Protector(profile, RATE_HZ)), iter(np.resize(other, (9, RATE_HZ, 1)))
    relay.muted = False
    monkeypatch.setattr(live.time, "sleep", lambda _: block(relay, next(seconds)))
    with Lookout(profile, RATE_HZ) as lookout:
        live._watch(SimpleNamespace(active=True), relay, lookout, 9)
    assert "do not sound like the profile's speaker" in caplog.text
    assert not relay.heard


@contextmanager
def running(command, env, **options):
    with subprocess.Popen(command, env=env, cwd=Path(__file__).parents[2], **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def server(request):
    """A sound server of our own, whose `mic` hears two equal tones and whose `cable` can be recorded."""
    programs, sink_options = SERVERS[getattr(request, "param", "pulseaudio")]
    needed = [program[0] for program in programs]
    if not (all(map(shutil.which, [*needed, "parec"])) and find_library("portaudio")):
        pytest.skip(f"needs {', '.join(needed)}, pulseaudio-utils, libportaudio2 and libasound2-plugins")
    # pytest's own folders have names too long for a socket.
    with tempfile.TemporaryDirectory() as name, ExitStack() as processes:
        home = Path(name)
        # ALSA's whole configuration is replaced, so no real device or other server is within reach.
        (home / "alsa.conf").write_text(ALSA_CONFIG)
        env = {
            "PATH": os.environ["PATH"],
            "HOME": name,
            "XDG_RUNTIME_DIR": name,
            "PULSE_SERVER": f"unix:{home}/pulse/native",
            "ALSA_CONFIG_PATH": f"{home}/alsa.conf",
            "DBUS_SESSION_BUS_ADDRESS": f"unix:path={home}/no-bus",
            "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={home}/no-bus",
            "JACK_DEFAULT_SERVER": home.name,
        }
        phase = 2 * np.pi * np.arange(WINDOW_SAMPLES) / RATE_HZ
        tones = (AMPLITUDE * 32768 * np.sin(np.outer(TONES_HZ, phase)).sum(0)).astype("<i2")
        (home / "tones").write_bytes(tones.tobytes() * ((PATIENCE_S + SOAK_S) * RATE_HZ // WINDOW_SAMPLES))
        daemons = []
        for program in programs:
            daemons.append(processes.enter_context(running(program, env)))
            while not ((home / "pipewire-0").exists() or (home / "pulse/native").exists()):
                assert daemons[0].poll() is None
                time.sleep(0.1)
        while subprocess.run(["pactl", "info"], env=env, capture_output=True).returncode:
            assert daemons[-1].poll() is None
            time.sleep(0.1)
        for sink in ("room", "cable"):
            options = [f"sink_name={sink}", f"rate={RATE_HZ}", "channels=1", *sink_options]
            subprocess.run(["pactl", "load-module", "module-null-sink", *options], env=env, check=True)
        processes.enter_context(running(["pacat", "--device=room", *PCM_OPTIONS, home / "tones"], env))
        yield SimpleNamespace(env=env, daemon=daemons[-1])


@pytest.fixture
def live(server, make_profile, tmp_path):
    """Starts `vsmask live` with a fixed filter that lifts the low tone and lowers the high one."""
    profile = make_profile(jitter=0.0, strength_db=8.0)
    norm = [module for module in profile.modules() if isinstance(module, torch.nn.BatchNorm1d)][-1]
    with torch.no_grad():
        norm.weight.zero_()
        norm.bias.copy_(torch.linspace(9, -9, len(norm.bias)))
        profile.header.logits.copy_(norm.bias)
    profile.save(tmp_path / "me.vsmask")
    command = [sys.executable, "-m", "vsmask_core.cli", "live", "--profile", tmp_path / "me.vsmask"]
    command += ["--input", "mic", "--output", "cable"]
    forgiving = ["--rate", str(RATE_HZ), "--buffer-ms", "100"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return lambda *options, timing=forgiving: running(
        [*command, *timing, *options], server.env, text=True, **pipes
    )


def recorder(server):
    return running(["parec", "--device=cable.monitor", *PCM_OPTIONS], server.env, stdout=subprocess.PIPE)


def tone_levels(tape):
    """Both tones' amplitudes in each window that is recorded, as multiples of the microphone's."""
    for _ in range(PATIENCE_S * RATE_HZ // WINDOW_SAMPLES):
        window = np.frombuffer(tape.stdout.read(2 * WINDOW_SAMPLES), "<i2") / 32768
        spectrum = np.abs(np.fft.rfft(window)) * 2 / WINDOW_SAMPLES / AMPLITUDE
        yield spectrum[[tone_hz * WINDOW_SAMPLES // RATE_HZ for tone_hz in TONES_HZ]]
    pytest.fail("nothing came through")


def read_until(process, words):
    assert any(words in line for line in process.stderr), f"the command ended without {words!r}"


@pytest.mark.parametrize("server", SERVERS, indirect=True)
def test_a_call_hears_silence_during_the_check_and_then_only_protected_sound(server, live):
    with live() as process, recorder(server) as tape:
        read_until(process, "Routing check")
        windows = tone_levels(tape)
        assert not np.any([next(windows) for _ in range(10)])
        print("y", file=process.stdin, flush=True)
        # A busy machine leaves gaps, but they only lower a tone: raw sound would show a high one near 1.
        protected_windows = 0
        while protected_windows < 10:
            low, high = next(windows)
            assert high < 0.7
            protected_windows += low > 1.5 and high > 0.2
        process.send_signal(signal.SIGTERM)
        assert process.wait(PATIENCE_S) == 0
        assert re.search(r"\[#+ *\].* delay +\d+ ms .* dropouts \d+", process.stderr.read())


def test_a_call_that_hears_the_real_microphone_stops_the_session(live):
    with live() as process:
        _, stderr = process.communicate("n\n", PATIENCE_S)
    assert process.returncode == 1
    assert "real microphone" in stderr
    assert "Protecting" not in stderr


def test_losing_the_devices_ends_the_session_with_a_warning(server, live):
    with live("--no-check") as process:
        read_until(process, "Protecting")
        server.daemon.kill()
        assert process.wait(PATIENCE_S) == 1
        assert "device has stopped" in process.stderr.read().splitlines()[-1]


def test_devices_are_listed_and_a_wrong_name_points_to_the_list(live):
    with live("--list") as process:
        assert re.search(r"\d mic, ALSA.*\d cable, ALSA", process.stdout.read(), re.DOTALL)
    with live("--output", "absent") as process:
        assert "--list" in process.stderr.read().splitlines()[-1]
        assert process.wait() == 1


def test_the_delay_does_not_keep_a_stall(live):
    stall_s = 3
    with live("--no-check", "--seconds", "5") as process:
        read_until(process, "Protecting")
        time.sleep(1)
        process.send_signal(signal.SIGSTOP)
        time.sleep(stall_s)
        process.send_signal(signal.SIGCONT)
        status = process.communicate(timeout=PATIENCE_S)[1].splitlines()[-1]
    delay_ms, dropouts = re.search(r"delay +(\d+|unknown).* dropouts (\d+)", status).groups()
    assert int(dropouts) > 0
    assert delay_ms == "unknown" or int(delay_ms) < 500 * stall_s


@pytest.mark.soak
def test_ten_minutes_at_the_default_buffer_have_no_dropout(server, live):
    with live("--no-check", "--seconds", str(SOAK_S), timing=["--rate", "48000"]) as process:
        status = process.communicate(timeout=SOAK_S + PATIENCE_S)[1].splitlines()[-1]
    print(status)
    assert process.returncode == 0
    assert re.search(r"\[#+ *\].* dropouts 0$", status)
