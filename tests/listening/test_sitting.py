import io
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import requests
import soundfile

from vsmask_core.cli import main
from vsmask_core.errors import VSMaskError
from vsmask_core.listening.sitting import Sitting
from vsmask_core.listening.stimuli import presented
from vsmask_core.listening.store import Responses, Store


def answer(screen, **changes):
    return {
        "action": "trial",
        "position": screen.position,
        "choice": 1,
        "played": list(screen.wavs),
    } | changes


def test_nothing_is_stored_before_consent(make_study):
    sitting = Sitting(make_study())
    for played in (["A", "B"], ["A", "B", "X"]):
        assert (
            sitting.handle({"action": "trial", "position": 1, "choice": 0, "played": played}).kind
            == "consent"
        )
    assert sitting.store.read_all() == {}


@pytest.mark.parametrize(
    "change",
    [{"played": ["A"]}, {"played": None}, {"choice": -1}, {"choice": 5}, {"choice": "1"}, {"position": 2}],
)
def test_an_unheard_or_misplaced_answer_does_not_count(make_study, take_study, change):
    sitting = take_study(make_study(), 0)
    assert sitting.handle(answer(sitting.handle({}), **change)).position == 1
    assert sitting.store.read(sitting.listener).answers == {}


def test_a_new_page_resumes_after_a_volume_check_and_a_stale_tab_changes_nothing(make_study, take_study):
    first = take_study(make_study(), 2)
    stale = first.handle({})
    second = Sitting(first.folder)
    asked = second.handle({"action": "resume", "secret": first.place.secret})
    assert (asked.kind, asked.code) == ("returning", stale.code)
    assert second.handle({"action": "returning"}).kind == "volume"
    screen = second.handle({"action": "volume", "played": ["A"]})
    assert screen.position == 3
    second.handle(answer(screen))
    saved = second.store.read_all()
    assert first.handle(answer(stale, choice=0)).position == 4
    assert second.store.read_all() == saved


def test_a_tab_that_opened_before_consent_makes_no_second_listener(make_study, take_study):
    late = Sitting(make_study())
    first = take_study(late.folder, 2)
    assert late.handle({"action": "consent", "secret": first.place.secret}).kind == "returning"
    assert late.handle({"action": "withdraw"}).notice.endswith("under your code: 2.")
    assert late.store.read_all() == {first.listener: Responses(withdrawn=True)}
    assert not first.handle({"action": "withdraw"}).notice


def test_the_code_on_the_page_withdraws_someone_who_stopped_midway(make_study, take_study, capsys):
    sitting = take_study(make_study(), 2)
    assert main(["listen", "withdraw", str(sitting.folder), *sitting.handle({}).code[1].upper().split()]) == 0
    assert "Answers deleted: 2." in capsys.readouterr().out
    assert not sitting.handle({}).code


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("می\u200cشنوم 👩\u200d🔬 \U0001faef", "می\u200cشنوم 👩\u200d🔬 \U0001faef"),
        (" a\r\n\tb\x00\x1b\u2028c\ud83d", "a b c"),
    ],
)
def test_a_comment_keeps_its_spelling_and_loses_only_controls(make_study, take_study, typed, stored):
    sitting = take_study(make_study(), comment=typed)
    assert sitting.store.read(sitting.listener).comment == stored


def test_an_exported_id_does_not_resume_a_listener(make_study, take_study):
    sitting = take_study(make_study(), 1)
    assert Sitting(sitting.folder).handle({"action": "resume", "secret": sitting.listener}).kind == "consent"


def test_withdrawing_erases_one_listeners_answers_from_the_file(make_study, take_study):
    folder = make_study()
    leaving, staying = take_study(folder, comment="rhubarb crumble"), take_study(folder)
    listener = leaving.listener
    assert b"rhubarb" in leaving.store.path.read_bytes()
    assert leaving.handle({"action": "withdraw"}).kind == "consent"
    assert b"rhubarb" not in leaving.store.path.read_bytes()
    assert leaving.store.read(listener) == Responses(withdrawn=True)
    assert len(staying.store.read(staying.listener).answers) == 5


def test_the_server_gives_nothing_away_and_outlives_bad_requests(server):
    link, folder, replies = server.start(stderr=subprocess.PIPE), server.folder, [{"place": {}}]
    origin, query = link.split("/?")

    def post(**message):
        response = requests.post(link, json={"message": message, "place": replies[-1]["place"]})
        return replies.append(response.json()) if response.ok else response

    for wrong in (origin, link[:-1], f"{link}é", f"{origin}/?token=%ff"):
        assert requests.get(wrong).status_code == requests.post(wrong).status_code == 403
    for name in ("study.json", "responses.sqlite", "link-token.txt", "serving.py", folder / "study.json"):
        assert requests.get(f"{origin}/{name}?{query}").status_code == 403
    for body in ("", "[]", '{"message": 1, "place": {}}', '{"message": {}, "place": {"other": 1}}'):
        assert requests.post(link, body).status_code == 400

    post(action="consent")
    post(action="volume", played=["A"])
    for position in range(1, 6):
        post(action="trial", position=position, choice=0, played=list(replies[-1]["wavs"]))
        if replies[-1]["kind"] == "feedback":
            post(action="feedback")
    assert replies[-1]["kind"] == "comment"
    assert [reply["kind"] for reply in replies if "we expected" in repr(reply)] == ["feedback"]
    for secret in ("hidden_", str(folder), *(path.stem for path in folder.glob("audio/*"))):
        assert secret not in repr(replies) + requests.get(link).text
    sounds = [wav for reply in replies[1:] for wav in reply["wavs"].values()]
    assert len(set(sounds)) == len(sounds) == 12

    assert main(["listen", "serve", str(folder), "--port", str(server.port), "--new-link"]) == 1
    assert (folder / "link-token.txt").read_text().strip() in link

    (folder / "responses.sqlite").write_bytes(b"not a database" * 100)
    failure = post(action="comment", text="")
    assert failure.status_code == 500
    assert "sqlite" not in failure.text
    assert "responses.sqlite" in server.stop()


def test_dither_stays_in_the_last_bit(make_study):
    path = next(make_study().glob("audio/*"))
    heard, _ = soundfile.read(io.BytesIO(presented(path.parents[1], path.stem)), dtype="int16")
    assert np.abs(heard - soundfile.read(path, dtype="int16")[0]).max() == 1


def test_sixty_listeners_writing_at_once_lose_nothing(tmp_path):
    together = threading.Barrier(60)

    def listen(number):
        together.wait()
        store = Store(tmp_path, "set")
        for position in (1, 2, 3):
            store.add({f"listener {number}": Responses({position: str(number)})})

    with ThreadPoolExecutor(60) as pool:
        list(pool.map(listen, range(60)))
    expected = {f"listener {n}": Responses(dict.fromkeys((1, 2, 3), str(n))) for n in range(60)}
    assert Store(tmp_path, "set").read_all() == expected


def test_a_database_of_another_set_or_a_newer_version_is_refused(tmp_path):
    store = Store(tmp_path, "one")
    with pytest.raises(VSMaskError, match="another stimulus set"):
        Store(tmp_path, "two")
    with closing(sqlite3.connect(store.path)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(VSMaskError, match="newer"):
        Store(tmp_path, "one")


def test_the_server_stays_light():
    script = (
        "import sys, vsmask_core.listening.serving; print({'torch', 'pandas', 'scipy'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[2], text=True)
    assert output.strip() == "set()"
