import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import websocket

from vsmask_core.listening.design import SAME, Item, Study
from vsmask_core.listening.sitting import Sitting
from vsmask_core.listening.stimuli import as_wav, save_study, sound_name

# Only a hang should run into it: these tests wait for events, however busy the machine is.
PATIENCE_MS = 300_000
QUIET_CHROMIUM = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
# Neither browser is to look up its maker's services. The tests give addresses, and need no names.
QUIET_CHROMIUM += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE 192.0.2.1"]
QUIET_FIREFOX = 'user_pref("network.dns.disabled", true);\nuser_pref("network.trr.mode", 5);\n'
FAKE_MICROPHONE = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]


def program(name):
    return shutil.which(name) or pytest.fail(f"This test needs {name} on PATH. Debian has a package of it.")


@pytest.fixture
def open_page():
    """Opens a page with storage of its own. Keywords are those of Playwright's `new_context`."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browsers = {}

        def open_(browser="chromium", **options):
            if browser not in browsers:
                browsers[browser] = playwright.chromium.launch(
                    executable_path=program(browser),
                    args=QUIET_CHROMIUM + FAKE_MICROPHONE,
                    timeout=PATIENCE_MS,
                )
            context = browsers[browser].new_context(**options)
            context.set_default_timeout(PATIENCE_MS)
            context.on("dialog", lambda dialog: dialog.accept())
            return context.new_page()

        yield open_
        for browser in browsers.values():
            browser.close()


@pytest.fixture
def firefox(tmp_path):
    """Sends WebDriver BiDi commands to one tab. Playwright needs more of that protocol than the ESR has."""
    (profile := tmp_path / "firefox").mkdir()
    (profile / "user.js").write_text(QUIET_FIREFOX)
    command = [program("firefox-esr"), "--headless", "--remote-debugging-port=0", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(line for line in process.stderr if "BiDi listening on" in line).split()[-1]
            channel = websocket.create_connection(
                f"{address}/session", PATIENCE_MS / 1000, suppress_origin=True
            )

            def call(method, **params):
                channel.send(json.dumps({"id": 0, "method": method, "params": params}))
                reply = json.loads(channel.recv())
                assert reply["type"] == "success", reply
                return reply["result"]

            call("session.new", capabilities={})
            tab = call("browsingContext.create", type="tab")["context"]
            yield partial(call, context=tab, target={"context": tab})
        finally:
            process.terminate()


class Server:
    """`vsmask listen serve` on one folder and one port, which can be stopped and started again."""

    def __init__(self, folder):
        self.folder, self.process = folder, None
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def start(self, *options, prefix=(), stderr=None):
        command = ["-m", "vsmask_core.cli", "listen", "serve", self.folder, "--port", str(self.port)]
        self.process = subprocess.Popen(
            [*prefix, sys.executable, *command, *options],
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])},
        )
        return self.process.stdout.readline().strip()

    def stop(self):
        self.process.terminate()
        complaints = self.process.communicate()[1]
        assert self.process.returncode == 0
        self.process = None
        return complaints

    def rows(self, query):
        with closing(sqlite3.connect(self.folder / "responses.sqlite")) as database:
            return database.execute(query).fetchall()


@pytest.fixture
def server(make_study):
    server = Server(make_study())
    yield server
    if server.process:
        server.stop()


@pytest.fixture
def make_study(tmp_path):
    """Folders with a study of five questions on short tones. Each of its labels contains "hidden"."""

    def make(name="study", seed=0):
        times_s = np.arange(2400) / 16_000
        files = [
            as_wav((3000 * np.sin(2 * np.pi * hz * times_s)).astype(np.int16), 16_000) for hz in (300, 500)
        ]
        low, high = map(sound_name, files)
        items = (
            Item("rating", "practice", "hidden_noise", (low, high), expected=("1", "2")),
            Item("rating", "test", "hidden_raw", (low, low), "=hidden_speaker", "hidden_clip"),
            Item("abx", "test", "hidden_defence", (low, high, high), "=hidden_speaker", "hidden_clip"),
            Item("identity", "test", "hidden_clone", (low, high), "=hidden_speaker", "hidden_clip"),
            Item("identity", "check", "hidden_twin", (low, low), expected=SAME),
        )
        save_study(tmp_path / name, Study(items, low, seed), {low: files[0], high: files[1]})
        return tmp_path / name

    return make


@pytest.fixture
def take_study():
    """Consent, and give the first of the choices to `count` questions, or to all of them."""

    def take(folder, count=None, comment=None):
        sitting = Sitting(folder)
        sitting.handle({"action": "consent"})
        screen = sitting.handle({"action": "volume", "played": ["A"]})
        for _ in sitting.study.items[:count]:
            sitting.handle(
                {"action": "trial", "position": screen.position, "choice": 0, "played": list(screen.wavs)}
            )
            screen = sitting.handle({})
        if comment is not None:
            sitting.handle({"action": "comment", "text": comment})
        return sitting

    return take
