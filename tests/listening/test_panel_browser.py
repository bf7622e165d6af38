"""The panel as a reader meets it: Chromium, through JupyterLab on loopback."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import nbformat
import psutil
import pytest
import soundfile as sf
import torch

from vsmask_core.method.profile import Profile
from vsmask_core.study.corpus import demo_voices

pytestmark = pytest.mark.browser

TOKEN = "panel-test"
# A fit takes empty steps while a file is there. The first is real and fails, and is then made to pass.
CELLS = [
    """
import os, time, torch
from vsmask_core.cloners.base import Cloner
from vsmask_core.listening.panel import own_voice
from vsmask_core.listening.panel.lab import Lab
from vsmask_core.listening.panel.tabs import Panel
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study import Bench, load_corpus
from vsmask_core.training.check import Check

class Parrot(Cloner):
    def clone(self, reference, source, text):
        return reference

def held_fit(source, fit=own_voice.fit, profiles=[], **settings):
    optimiser = torch.optim.SGD([torch.zeros(1)])
    while os.path.exists("hold-fit"):
        optimiser.step()
        time.sleep(0.1)
    if profiles:
        Check.verdict = "protected"
    else:
        profiles.append(fit(source, **settings | {"steps": 2}))
    return profiles[0]

own_voice.fit = held_fit
lab = Lab(Bench(load_corpus("demo"), load_encoder("demo_judge")))
lab.cloners = {"parrot": Parrot}
""",
    "Panel(lab, own_fit_steps=10_000)",
]
WATCH_MICROPHONE = """{
  const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  navigator.mediaDevices.getUserMedia = async (wanted) => (window.microphone = await open(wanted));
}"""
# In one turn of the page's event loop, so that playback cannot move on in between.
SWITCH_WHILE_PLAYING = """async (button) => {
  const audio = button.closest(".result").querySelector("audio");
  if (audio.paused) throw new Error("The click on a version did not play it.");
  await audio.play();
  const before = audio.src;
  audio.currentTime = 2;
  button.click();
  const positionAt = (event) => new Promise((done) => (audio[event] = () => done(audio.currentTime)));
  const [from_s, to_s] = await Promise.all([positionAt("onplaying"), positionAt("onended")]);
  return { changed: audio.src !== before, from_s, to_s };
}"""


@pytest.fixture
def speech_file(tmp_path):
    """Over the 10 MiB that one message to a kernel can hold."""
    speech = torch.cat([clip.load() for clip in demo_voices().select("defender", "george")[:4]])
    sf.write(tmp_path / "speech.wav", speech[:, None].expand(-1, 4).numpy(), 16_000, "DOUBLE")
    assert (tmp_path / "speech.wav").stat().st_size > 10 * 2**20
    return tmp_path / "speech.wav"


@pytest.fixture
def notebook_link(tmp_path):
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = nbformat.v4.new_notebook(
        cells=list(map(nbformat.v4.new_code_cell, CELLS)), metadata={"kernelspec": kernel}
    )
    nbformat.write(notebook, tmp_path / "panel.ipynb")
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR", "VSMASK_CACHE")
    environment = os.environ | {name: str(tmp_path / name) for name in folders}
    environment["PYTHONPATH"] = str(Path(__file__).parents[2])
    (tmp_path / "temporary").mkdir()
    environment["TMPDIR"] = str(tmp_path / "temporary")
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--LabApp.expose_app_in_browser=True",
        f"--IdentityProvider.token={TOKEN}",
        # These three would otherwise go online.
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(
        command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            links = (re.search(r"http://127\.0\.0\.1:\d+/lab", line) for line in server.stderr)
            yield f"{next(filter(None, links))[0]}/tree/panel.ipynb?token={TOKEN}"
        finally:
            server.terminate()
            print(server.communicate()[1])


def command(page, name):
    page.evaluate("name => jupyterapp.commands.execute(name).then(() => {})", name)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def upload(page, name, content):
    with page.expect_file_chooser() as chooser:
        button(page, "Upload a file").click()
    chooser.value.set_files({"name": name, "mimeType": "audio/wav", "buffer": content})


@contextmanager
def kernel_halted(folder):
    """As when a cell hogs it, or it is gone."""
    (kernel,) = (
        p
        for p in psutil.Process().children(recursive=True)
        if "ipykernel_launcher" in p.cmdline() and str(folder) in p.cmdline()[-1]
    )
    kernel.suspend()
    try:
        yield
    finally:
        kernel.resume()


def test_a_reader_compares_and_then_fits_their_own_voice(notebook_link, open_page, speech_file, tmp_path):
    from playwright.sync_api import expect

    page = open_page(viewport={"width": 800, "height": 1400})
    page.add_init_script(WATCH_MICROPHONE)
    page.goto(notebook_link)
    page.get_by_text(re.compile(r"\| Idle")).wait_for()
    page.locator(".jp-Notebook .cm-content").first.click()
    command(page, "notebook:run-all-cells")
    tab = page.locator(".vsmask-panel [role=tabpanel]:visible")
    result, caption = tab.locator(".result"), tab.locator(".caption")

    protected = page.get_by_role("button", name=re.compile(r"^Protected -?\d"))
    protected.wait_for()
    page.get_by_role("button", name="Difference").click()
    played = protected.evaluate(SWITCH_WHILE_PLAYING)
    assert played["changed"]
    assert played["from_s"] >= 2
    assert played["to_s"] > 3
    assert page.get_by_alt_text("Spectrograms").evaluate("image => image.naturalWidth") > 0
    assert tab.evaluate(
        "tab => tab.scrollWidth <= tab.clientWidth && tab.getBoundingClientRect().right <= 800"
    )

    with kernel_halted(tmp_path):
        tab.get_by_label("Defence").select_option("noise")
        expect(result).to_contain_class("outdated")
        expect(caption).to_contain_text("Defence vsmask_live")
        tab.get_by_text("Waiting for the kernel").wait_for()
    expect(caption).to_have_text(re.compile("^Result: .*Defence noise"))
    expect(result).not_to_contain_class("outdated")
    assert protected.get_attribute("aria-pressed") == "true"

    page.get_by_role("tab", name="Your voice").click()
    button(page, "Record").click()
    page.get_by_text(re.compile(r"Recorded \d+ s")).wait_for()
    with kernel_halted(tmp_path):
        button(page, "Stop and forget").click()
        assert page.evaluate("microphone.getTracks().map((track) => track.readyState)") == ["ended"]
        assert not tab.get_by_text("are gone").count()
    tab.get_by_text("are gone").wait_for()
    button(page, "Record").click()
    page.get_by_text(re.compile(r"Recorded \d+ s")).wait_for()
    button(page, "Stop recording").click()
    # The fake microphone beeps. On a slow machine it may beep for long enough to be taken.
    tab.get_by_text(re.compile(r"\d+ s of speech(, without the pauses|\.$)")).wait_for()

    upload(page, "<b>me.wav", speech_file.read_bytes())
    tab.get_by_text("<b>me.wav gives the fit").wait_for()
    tab.get_by_label("Strength").select_option("2 dB")
    (tmp_path / "hold-fit").touch()
    button(page, "Fit").dblclick()
    fitting = page.get_by_text(re.compile(r"Fitting <b>me.wav: \d+ of 10000 steps"))
    fitting.wait_for()
    assert button(page, "Fit").is_disabled()
    # The panel's cell again, and then a reload: the fit goes on, in sight.
    page.locator(".jp-Notebook .cm-content").last.click()
    command(page, "notebook:run-cell")
    protected.wait_for()
    command(page, "docmanager:save")
    page.reload()
    protected.wait_for()
    page.get_by_role("tab", name="Your voice").click()
    fitting.wait_for()
    (tmp_path / "hold-fit").unlink()
    tab.locator("[data-verdict=failed]").get_by_text("FAILED its check").wait_for()
    assert not tab.get_by_role("button", name="Download").count()

    button(page, "Fit").click()
    tab.get_by_text("passed its check").wait_for()
    upload(page, "notes.wav", b"plain text" * 99)
    tab.get_by_text("notes.wav was not taken").wait_for()
    tab.get_by_label("Strength").select_option("4 dB")
    expect(caption).to_have_text(re.compile("^Earlier result: <b>me.wav · Strength 2 dB"))
    saved = []
    for name in ("me.vsmask", "<b>me-protected.wav"):
        with page.expect_download() as download:
            button(page, f"Download {name}").click()
        saved.append(download.value.path())
    assert Profile.load(saved[0]).settings.strength_db == 2
    assert sf.info(saved[1]).frames == sf.info(speech_file).frames

    # A kernel that is shut down in the middle of a fit, with the upload on disk, leaves nothing.
    (tmp_path / "hold-fit").touch()
    button(page, "Fit").click()
    fitting.wait_for()
    assert list(tmp_path.glob("temporary/vsmask-*/upload"))
    page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
    assert not list(tmp_path.glob("temporary/vsmask-*"))
