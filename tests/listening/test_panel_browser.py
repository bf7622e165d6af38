"""The panel as a reader meets it: Chromium, through JupyterLab on loopback."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
import soundfile as sf
import torch

from vsmask_core.method.profile import Profile
from vsmask_core.study.corpus import demo_voices
from vsmask_core.training.check import Check

pytestmark = pytest.mark.browser

# Only a hang should run into it.
PATIENCE_MS = 300_000
TOKEN = "panel-test"
CELL = """
from vsmask_core.cloners.base import Cloner
from vsmask_core.listening.panel.lab import Lab
from vsmask_core.listening.panel.tabs import Panel
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study.bench import Bench
from vsmask_core.study.corpus import demo_voices

class Parrot(Cloner):
    name = "parrot"
    def clone(self, reference, source, text):
        return reference

lab = Lab(Bench(demo_voices(), load_encoder("demo_judge")), fit_steps=2)
lab.cloners = {"parrot": Parrot}
Panel(lab, own_fit_steps=2)
"""
# In one turn of the page's event loop, so that playback cannot move on in between.
SWITCH_WHILE_PLAYING = """async (button) => {
  const audio = button.closest(".vsmask-player").querySelector("audio");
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
def page_with_microphone():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    if not chromium:
        pytest.fail("The browser tests need chromium on PATH. On Debian: apt install chromium")
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
    microphone = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=quiet + microphone, timeout=PATIENCE_MS
        )
        page = browser.new_page(viewport={"width": 1280, "height": 1400})
        page.set_default_timeout(PATIENCE_MS)
        yield page
        browser.close()


@pytest.fixture
def notebook_link(tmp_path):
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_code_cell(CELL)], metadata={"kernelspec": kernel}
    )
    nbformat.write(notebook, tmp_path / "panel.ipynb")
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR", "VSMASK_CACHE")
    environment = os.environ | {name: str(tmp_path / name) for name in folders}
    environment["PYTHONPATH"] = str(Path(__file__).parents[2])
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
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


def test_a_reader_compares_and_then_fits_their_own_voice(notebook_link, page_with_microphone, speech_file):
    page = page_with_microphone
    page.goto(notebook_link)
    page.get_by_text(re.compile(r"\| Idle")).wait_for()
    page.locator(".jp-Notebook .cm-content").press("Control+Enter")

    protected = page.get_by_role("button", name=re.compile(r"^Protected -?\d"))
    protected.wait_for()
    page.get_by_role("button", name="Difference").click()
    played = protected.evaluate(SWITCH_WHILE_PLAYING)
    assert played["changed"]
    assert played["from_s"] >= 2
    assert played["to_s"] > 3
    assert page.get_by_alt_text("Spectrograms").evaluate("image => image.naturalWidth") > 0

    headline = page.get_by_text(re.compile("^Protected speech: STOI"))
    before = headline.inner_text()
    page.get_by_label("Defence").select_option("noise")
    headline.filter(has_not_text=before).wait_for()
    assert protected.get_attribute("aria-pressed") == "true"

    page.get_by_role("tab", name="Your voice").click()
    fit = page.get_by_role("button", name="Fit", exact=True)
    page.get_by_role("button", name="Record", exact=True).click()
    page.get_by_text(re.compile(r"Recorded \d+ s")).wait_for()
    page.get_by_role("button", name="Stop and forget").click()
    page.get_by_role("button", name="Record", exact=True).click()
    page.get_by_text(re.compile(r"Recorded ([2-9]|\d\d+) s")).wait_for()
    assert fit.is_disabled()
    page.get_by_role("button", name="Stop recording").click()
    page.get_by_text("Received recording.").wait_for()
    fit.click()
    # The fake microphone beeps. On a slow machine it may beep for long enough to be fitted.
    page.get_by_text(re.compile(r"The recordings hold \d+ s of speech|^Check: ")).wait_for()

    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Upload a file").click()
    chooser.value.set_files(
        {"name": "<b>me.wav", "mimeType": "audio/wav", "buffer": speech_file.read_bytes()}
    )
    page.get_by_text("Received <b>me.wav.").wait_for()
    fit.click()
    saved = []
    for name in ("me.vsmask", "<b>me-protected.wav"):
        with page.expect_download() as download:
            page.get_by_role("button", name=f"Download {name}").click()
        saved.append(download.value.path())
    page.get_by_text(Check(**Profile.load(saved[0]).record["check"]).summary).wait_for()
    assert sf.info(saved[1]).frames == sf.info(speech_file).frames
