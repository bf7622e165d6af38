"""The study as a listener meets it: a real browser, through a real server."""

import io
import os
import shlex
import subprocess

import psutil
import pytest
import segno

from vsmask_core.listening.design import ANSWERS
from vsmask_core.listening.stimuli import load_study

CONTACT = "<b>Dr O'Neil</b>"
PHONE = {"viewport": {"width": 360, "height": 480}, "is_mobile": True, "has_touch": True}
BLOCK_STORAGE = """Object.defineProperty(window, "localStorage", {
  get() { throw new DOMException("Access is denied.", "SecurityError"); },
})"""
UNTIL_SHOWN = """async (text) => {
  while (!document.querySelector("main")?.textContent.includes(text)) {
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
}"""


def button(page, name):
    return page.get_by_role("button", name=name)


def play(page, label):
    page.keyboard.press(label.lower())
    player = button(page, f"Play {label}")
    player.get_by_text("✓ played").wait_for()
    assert player.locator("audio").evaluate("audio => audio.played.end(0)") == pytest.approx(0.15, abs=0.01)


def consent(page):
    page.get_by_label("I am 18 or older").check()
    button(page, "Start").click()


def set_volume(page):
    page.get_by_role("heading", name="Set the volume").wait_for()
    play(page, "A")
    page.keyboard.press("Enter")


def choose(page, position):
    """By mouse, which then replays A."""
    page.get_by_text(f"Question {position} of 5").wait_for()
    for player in button(page, "Play").all():
        player.click()
        player.get_by_text("✓ played").wait_for()
    page.get_by_role("radio").first.check()
    button(page, "Play A").click()


def answer(page, position):
    choose(page, position)
    practice = page.get_by_role("heading").inner_text().startswith("Practice")
    page.keyboard.press("Enter")
    if practice:
        page.get_by_text("we expected").wait_for()
        assert not button(page, "Play").count()
        page.keyboard.press("Enter")
    page.get_by_text(f"Question {position + 1} of 5").or_(page.get_by_label("Any comment?")).wait_for()
    assert not page.get_by_text("we expected").count()


def finish(page):
    consent(page)
    set_volume(page)
    for position in range(1, 6):
        answer(page, position)
    button(page, "Finish").click()
    page.get_by_text("Your answers are saved.").wait_for()


def code(page):
    return page.locator("footer code").inner_text().replace(" ", "")


@pytest.mark.browser
def test_a_listener_finishes_by_keyboard_across_a_restart_and_a_reload(server, open_page):
    from playwright.sync_api import expect

    link, page, folder = server.start("--contact", CONTACT), open_page(), server.folder
    origin = f"http://127.0.0.1:{server.port}"
    assert link.startswith(f"{origin}/?token=")
    page.goto(link[:-1])
    page.get_by_text("This link does not open the study.").wait_for()

    answered_by = set()
    page.on("response", lambda response: answered_by.add(response.url.removeprefix("blob:").split("/")[2]))
    page.goto(link)
    page.get_by_text(f"go to {CONTACT}.").wait_for()
    for key in ("Tab", "Space", "Enter"):
        page.keyboard.press(key)
    set_volume(page)
    [(listener,)] = server.rows("SELECT id FROM listeners")
    assert code(page) == listener

    trials = load_study(folder).schedule(listener)
    for trial in trials:
        if trial.position == 3:
            page.get_by_text("Question 3 of 5").wait_for()
            page.reload()
            page.get_by_text("has answered 2 of its 5 questions").wait_for()
            page.keyboard.press("Enter")
            set_volume(page)
        page.get_by_text(f"Question {trial.position} of 5").wait_for()
        assert "hidden_" not in page.content()
        assert page.get_by_text("Keys: a letter plays").is_visible()
        for label in "ABX"[: len(trial.sounds)]:
            page.keyboard.press("1")
            assert page.locator("input:checked").count() == 0
            assert button(page, "Next").is_disabled()
            play(page, label)
        page.keyboard.press("2")
        if trial.position == 4:
            page.set_viewport_size({"width": 360, "height": 300})
            server.stop()
            button(page, "Next").click()
            expect(page.get_by_text("The server cannot be reached")).to_be_in_viewport(ratio=0.9)
            assert server.start() == link
        page.keyboard.press("Enter")
        if trial.item.role == "practice":
            button(page, "Go on").click()
    page.get_by_label("Any comment?").wait_for()
    page.keyboard.type("a 1 <i>b</i>")
    page.keyboard.press("Enter")
    page.get_by_text("Your answers are saved.").wait_for()
    assert server.rows("SELECT listener, position, answer FROM answers ORDER BY position") == [
        (listener, trial.position, ANSWERS[trial.item.task][1]) for trial in trials
    ]
    assert server.rows("SELECT comment FROM listeners") == [("a 1 <i>b</i>",)]
    assert answered_by == {origin.removeprefix("http://")}

    server.stop()
    assert server.start("--new-link") != link
    button(page, "Withdraw").click()
    page.get_by_text("This link was replaced.").wait_for()
    assert page.goto(link).status == 403


@pytest.mark.browser
def test_tabs_and_listeners_share_a_browser_and_a_phone_needs_no_storage(server, open_page):
    link, first = server.start(), open_page()
    second = first.context.new_page()
    for tab in (second, first):
        tab.goto(link)
        button(tab, "Start").wait_for()
    consent(first)
    set_volume(first)
    answer(first, 1)

    consent(second)
    second.get_by_role("heading", name="Continue, or start as a new listener?").wait_for()
    assert code(second) == code(first)
    button(second, "Start as a new listener").click()
    consent(second)
    set_volume(second)
    assert code(second) != code(first)
    answer(second, 1)
    button(first, "Withdraw").click()
    first.get_by_text("Answers deleted under your code: 1.").wait_for()
    assert server.rows("SELECT listener FROM answers") == [(code(second),)]

    phone = open_page(**PHONE)
    phone.add_init_script(BLOCK_STORAGE)
    phone.goto(link)
    phone.get_by_text("This browser will not remember your place").wait_for()
    consent(phone)
    set_volume(phone)
    answer(phone, 1)
    assert not phone.get_by_text("Keys: a letter plays").is_visible()
    assert phone.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]


@pytest.mark.classroom
def test_a_listener_finishes_in_firefox(server, firefox):
    tab, enter = "\ue004", "\ue007"

    def type_at(text, keys):
        firefox("script.evaluate", expression=f"({UNTIL_SHOWN})({text!r})", awaitPromise=True)
        presses = [{"type": way, "value": key} for key in keys for way in ("keyDown", "keyUp")]
        firefox("input.performActions", actions=[{"type": "key", "id": "keys", "actions": presses}])

    firefox("browsingContext.navigate", url=server.start(), wait="complete")
    type_at("18 or older", f"{tab} {enter}")
    type_at("Set the volume", "a")
    type_at("✓ played", enter)
    [(listener,)] = server.rows("SELECT id FROM listeners")
    for trial in load_study(server.folder).schedule(listener):
        shown = f"Question {trial.position} of 5"
        for label in "ABX"[: len(trial.sounds)]:
            type_at(shown, label.lower())
            shown = f"Play {label}✓ played"
        type_at(shown, f"2{enter}")
        if trial.item.role == "practice":
            type_at("we expected", enter)
    type_at("Any comment?", f"fox{enter}")
    type_at("Your answers are saved.", "")
    assert server.rows("SELECT count(*), comment FROM answers, listeners") == [(5, "fox")]


@pytest.mark.classroom
def test_thirty_pages_that_open_at_once_all_answer_within_their_memory(server, open_page):
    link, pages = server.start(), [open_page() for _ in range(30)]
    for page in pages:
        page.evaluate("link => setTimeout(() => location.assign(link))", link)
    for step in (consent, set_volume, lambda page: answer(page, 1)):
        for page in pages:
            step(page)
    assert server.rows("SELECT count(DISTINCT listener) FROM answers") == [(30,)]

    serving = psutil.Process(server.process.pid)
    memory_mb = serving.memory_info().rss / 1e6
    print(f"The server holds {memory_mb:.0f} MB.")
    assert memory_mb < 150
    assert not serving.children()


@pytest.fixture
def two_hosts():
    """The command prefixes of a teacher's and a listener's machine: namespaces with a cable between them."""

    def ip(command):
        subprocess.run(["ip", *command.split()], check=True)

    teacher, listener = names = [f"vsmask-{role}-{os.getpid()}" for role in ("teacher", "listener")]
    try:
        for name in names:
            ip(f"netns add {name}")
        ip(f"link add cable netns {teacher} type veth peer name cable netns {listener}")
        for number, name in enumerate(names, 1):
            ip(f"-n {name} address add 192.0.2.{number}/24 dev cable")
            ip(f"-n {name} link set cable up")
            ip(f"-n {name} link set lo up")
        yield [["ip", "netns", "exec", name] for name in names]
    finally:
        for name in names:
            ip(f"netns delete {name}")


@pytest.mark.classroom
def test_a_listener_on_another_host_finishes_at_the_printed_address(two_hosts, server, open_page, tmp_path):
    teacher, listener = two_hosts
    link = server.start("--host", "0.0.0.0", prefix=teacher, stderr=subprocess.PIPE)
    assert link.startswith(f"http://192.0.2.1:{server.port}/?token=")
    browser = tmp_path / "chromium-elsewhere"
    browser.write_text(f'#!/bin/sh\nexec {shlex.join(listener)} chromium "$@"\n')
    browser.chmod(0o700)
    page = open_page(str(browser), **PHONE)
    page.goto(link)
    finish(page)
    assert server.rows("SELECT count(*) FROM answers") == [(5,)]
    drawn = io.StringIO()
    segno.make_qr(link).terminal(drawn, compact=True)
    assert drawn.getvalue() in server.stop()
