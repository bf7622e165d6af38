"""One listener's way through the study: takes what the page reports, and says what it shows next."""

import secrets
import textwrap
import unicodedata
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from vsmask_core.listening.design import ANSWERS, Trial, sha256_of
from vsmask_core.listening.stimuli import load_study, presented
from vsmask_core.listening.store import Responses, Store
from vsmask_core.listening.wording import CODE, CONSENT, DEFAULT_CONTACT, QUESTIONS, RETURNING, TITLE, VOLUME

LONGEST_COMMENT = 500
SOUND_LABELS = "ABX"


@dataclass
class Screen:
    """All that reaches the browser. Trials of one task differ only in their position and their audio."""

    kind: str
    title: str
    paragraphs: tuple[str, ...]
    choices: tuple[str, ...] = ()
    position: int = 0
    total: int = 0
    notice: str = ""
    code: tuple[str, ...] = ()  # what it is for, and the code itself
    wavs: dict[str, bytes] = field(default_factory=dict)  # by label


@dataclass
class Place:
    """What an open page knows beyond the store. It hands this back with each message."""

    secret: str = ""
    confirmed: bool = False  # that the person at the page is this listener
    volume_set: bool = False


def listener_id(secret: str) -> str:
    """The browser keeps the secret, so that whoever reads an export cannot answer or withdraw for others."""
    return "p" + sha256_of(secret)[:24]


def _one_line(text: str) -> str:
    """Without controls and lone surrogates. Joiners stay, since Persian and emoji are spelled with them."""
    kept = (" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in text[:LONGEST_COMMENT])
    return " ".join("".join(kept).split())


class Sitting:
    """Answers live in the store alone, so a new sitting goes on where the last one stopped."""

    def __init__(self, folder: Path, contact: str = DEFAULT_CONTACT, place: Place | None = None) -> None:
        self.folder, self.contact, self.place = folder, contact, place or Place()
        self.study = load_study(folder)
        self.store = Store(folder, self.study.id)

    @property
    def listener(self) -> str:
        return listener_id(self.place.secret)

    def handle(self, message: dict[str, Any]) -> Screen:
        """A message that does not fit the current screen, as from a second tab, changes nothing."""
        screen = self._act(message) or self._screen()
        if screen.kind != "consent":
            screen.code = (CODE.format(contact=self.contact), " ".join(textwrap.wrap(self.listener, 5)))
        return screen

    def _act(self, message: dict[str, Any]) -> Screen | None:
        """Gives a screen if the message gets a reply of its own."""
        responses = self._responses(self.place.secret)
        trial = self._next_trial(responses) if responses else None
        match message:
            case {"action": "resume", "secret": str(secret)}:
                self.place = Place(secret)
            # Another tab has begun since this one opened. A second code would leave its answers behind.
            case {"action": "consent", "secret": str(secret)} if not responses and self._responses(secret):
                self.place = Place(secret)
            case {"action": "consent"} if not responses:
                self.place = Place(secrets.token_hex(16), confirmed=True)
                self._save(Responses())
            case {"action": "returning"}:
                self.place.confirmed = True
            case {"action": "volume", "played": ["A"]}:
                self.place.volume_set = True
            case {"action": "trial", "position": position, "choice": int(choice), "played": played} if (
                trial and position == trial.position
            ):
                return self._answer(trial, choice, played)
            case {"action": "comment", "text": str(text)} if responses and not trial:
                self._save(Responses(comment=_one_line(text)))
            case {"action": "withdraw"} if responses:
                self._save(Responses(withdrawn=True))
                self.place = Place()
                deleted = f"You have withdrawn. Answers deleted under your code: {len(responses.answers)}."
                return replace(self._screen(), notice=deleted)
        return None

    def _responses(self, secret: str) -> Responses | None:
        """None for someone who has not consented, or has withdrawn."""
        responses = self.store.read(listener_id(secret))
        return None if responses is None or responses.withdrawn else responses

    def _save(self, responses: Responses) -> None:
        self.store.add({self.listener: responses})

    def _next_trial(self, responses: Responses) -> Trial | None:
        return next(
            (t for t in self.study.schedule(self.listener) if t.position not in responses.answers), None
        )

    def _answer(self, trial: Trial, choice: int, played: object) -> Screen | None:
        answers = ANSWERS[trial.item.task]
        if played != list(SOUND_LABELS[: len(trial.sounds)]) or choice not in range(len(answers)):
            return replace(self._screen(), notice="Play each recording to its end, then choose an answer.")
        self._save(Responses({trial.position: answers[choice]}))
        if trial.item.role != "practice":
            return None
        choices = QUESTIONS[trial.item.task].choices
        expected = " or ".join(f"“{choices[answers.index(answer)]}”" for answer in trial.expected)
        feedback = f"You chose “{choices[choice]}”, and we expected {expected}."
        return Screen("feedback", "That was practice", (feedback, "Only practice gets feedback."))

    def _screen(self) -> Screen:
        responses, total = self._responses(self.place.secret), len(self.study.items)
        if responses is None:
            terms = tuple(part.format(trials=total, contact=self.contact) for part in CONSENT)
            return Screen("consent", TITLE, terms)
        if not self.place.confirmed:
            place = tuple(part.format(answered=len(responses.answers), trials=total) for part in RETURNING)
            return Screen("returning", "Continue, or start as a new listener?", place)
        if trial := self._next_trial(responses):
            if not self.place.volume_set:
                sample = presented(self.folder, self.study.volume_sound)
                return Screen("volume", "Set the volume", VOLUME, wavs={"A": sample})
            question = QUESTIONS[trial.item.task]
            title = "Practice: " * (trial.item.role == "practice") + question.title
            wavs = {k: presented(self.folder, s) for k, s in zip(SOUND_LABELS, trial.sounds, strict=False)}
            return Screen(
                "trial", title, (question.instruction,), question.choices, trial.position, total, wavs=wavs
            )
        if responses.comment is None:
            return Screen("comment", "That was the last one", ("Please leave out anything that names you.",))
        return Screen("done", "Thank you", ("Your answers are saved.", "Please note your code."))
