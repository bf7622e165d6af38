"""Everything that the study says to a listener about itself and its tasks."""

from dataclasses import dataclass

TITLE = "A listening study"
DEFAULT_CONTACT = "the person who gave you this link"
CONSENT = (
    "This study asks how processed speech sounds to people. You will hear short recordings, some of them "
    "altered or made by a computer, and answer {trials} questions. Use headphones in a quiet place. A few "
    "recordings are noisy, and a few questions check that you are listening.",
    "We keep your answers and an optional comment under a random code. We keep no name, address or time. "
    "The organiser sees your answers, and may publish totals. This browser remembers your place, so you can "
    "close the page and come back.",
    "Taking part is voluntary. You can stop at any time, and the Withdraw button deletes your answers. With "
    "questions, or to withdraw later, go to {contact}.",
)
WRONG_LINK = (
    "This link does not open the study. A part of it may be missing, or it was replaced by a new one. "
    "Ask the person who gave it to you. Any answers that you have given are kept."
)
RETURNING = (
    "Someone has begun the study in this browser, and has answered {answered} of its {trials} questions.",
    "Continue only if that was you.",
)
CODE = "To withdraw later, give this code to {contact}:"
VOLUME = (
    "Start with the volume low. Play the sentence, and turn it up until the speech is clear and comfortable.",
    "Then leave the volume alone for the rest of the study.",
)


@dataclass(frozen=True)
class Question:
    title: str
    instruction: str
    #: In the order of the task's `ANSWERS`.
    choices: tuple[str, ...]


QUESTIONS = {
    "rating": Question(
        "How audible is the change?",
        "A is the original. How much noise or distortion does B add to it?",
        ("Very noisy", "Noisy", "Noticeable, but acceptable", "Barely noticeable", "Imperceptible"),
    ),
    "abx": Question(
        "Is X the same as A or as B?",
        "A and B differ, perhaps very little, and X is one of them. If you cannot tell, guess.",
        ("X is A", "X is B"),
    ),
    "identity": Question(
        "Is it the same speaker?",
        "Judge who is speaking, whatever the words and the quality of the sound.",
        ("Same, sure", "Same, not sure", "Different, not sure", "Different, sure"),
    ),
}
