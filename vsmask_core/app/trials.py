"""An audit's experiment: clone each stretch as it was, as protected and after a refit, and judge."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional as F
from tqdm.auto import tqdm

from vsmask_core.app.stretches import Stretch
from vsmask_core.cloners.base import Cloner
from vsmask_core.media.audio import as_pcm16, read_speech
from vsmask_core.method.protector import Protector
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.speakers.base import SpeakerEncoder
from vsmask_core.training.check import FIT_AGAIN, WORKING_SHARE
from vsmask_core.training.decoys import VOICES_DIR
from vsmask_core.training.refit import refit

CLONES = RAW_CLONE, PROTECTED_CLONE, REFIT_CLONE = (
    "Clone of original",
    "Clone of protected",
    "Clone after refit",
)


@dataclass(frozen=True)
class Trial:
    start_s: int
    cloner: str
    #: Audio (samples,) at 16 kHz, and the verifier's score of it, by title.
    versions: dict[str, Tensor]
    scores: dict[str, float]


@dataclass(frozen=True)
class Audit:
    trials: list[Trial]
    threshold: float
    white_box: bool
    #: Whether the recording is only a little like the profile's speaker.
    doubtful_speaker: bool = False

    @property
    def by_cloner(self) -> dict[str, list[Trial]]:
        return {trial.cloner: [t for t in self.trials if t.cloner == trial.cloner] for trial in self.trials}

    def accepted(self, title: str, trials: Iterable[Trial] | None = None) -> int:
        return sum(trial.scores[title] > self.threshold for trial in trials or self.trials)

    @property
    def weakest(self) -> Trial:
        return max(self.trials, key=lambda t: max(t.scores[PROTECTED_CLONE], t.scores[REFIT_CLONE]))

    @property
    def _finding(self) -> tuple[str, str]:
        # A clone that passes is a failure whatever else is in doubt.
        if self.doubtful_speaker and self.accepted(PROTECTED_CLONE):
            return "failed", (
                "The recording is not much like the profile's speaker. If it is another person's, they need "
                "a profile of their own. If it is yours, fit again with speech from this microphone and room."
            )
        if self.accepted(PROTECTED_CLONE):
            return "failed", FIT_AGAIN
        if self.accepted(REFIT_CLONE):
            return "failed", (
                "It stopped plain cloning, but not an attacker who uses VSMask to undo it. "
                "The manual's threat model describes that attack."
            )
        if self.white_box:
            return "inconclusive", "The profile was fitted against this verifier. Choose another one."
        if all(self.accepted(RAW_CLONE, own) < WORKING_SHARE * len(own) for own in self.by_cloner.values()):
            return "inconclusive", (
                "Clones of the unprotected voice fail too, so this shows nothing about the protection. "
                "Try another cloner, or a clearer recording of one speaker."
            )
        return "protected", "Other cloners and verifiers, and listeners, may judge otherwise."

    @property
    def verdict(self) -> str:
        """`protected`, `failed` or `inconclusive`."""
        return self._finding[0]

    @property
    def summary(self) -> str:
        raw, protected, refitted = map(self.accepted, CLONES)
        return (
            f"Audit: {self.verdict}. The verifier took {raw} of {len(self.trials)} clones for you before "
            f"protection, {protected} after, and {refitted} after an attacker's refit. {self._finding[1]}"
        )


def _sources(verifier: SpeakerEncoder, voice: Tensor, threshold: float) -> list[tuple[Tensor, str]]:
    """Sentences and their texts, by the closest bundled voice that does not pass as `voice` already."""
    speakers: dict[str, list[tuple[Tensor, str]]] = {}
    with (VOICES_DIR / "manifest.csv").open(encoding="utf-8", newline="") as manifest:
        for row in csv.DictReader(manifest):
            if row["role"] == "test":
                speakers.setdefault(row["speaker"], []).append(
                    (read_speech(VOICES_DIR / row["path"]), row["text"])
                )
    sentences = list(speakers.values())
    scores = verifier.embed(own[0][0] for own in sentences) @ voice
    rejected = scores <= threshold
    return sentences[int(scores.where(rejected, -1).argmax() if rejected.any() else scores.argmin())]


def _refitted(protected: Sequence[Tensor], seed: int | None) -> Sequence[Tensor]:
    """The stretches as an attacker has them who overheard them all, and fitted a profile to undo them."""
    overheard = torch.cat(list(protected))
    undone = Protector(refit(overheard, seed), FIT_RATE_HZ, seed=seed).feed(overheard.numpy())
    return torch.from_numpy(undone).split([len(stretch) for stretch in protected])


def run_trials(
    stretches: Sequence[Stretch],
    protected: Sequence[Tensor],
    cloners: Sequence[Cloner],
    verifier: SpeakerEncoder,
    threshold: float,
    seed: int | None,
) -> list[Trial]:
    """`protected` holds each stretch's protected speech, (samples,) at 16 kHz."""
    voices, refitted = verifier.embed(stretch.speech for stretch in stretches), _refitted(protected, seed)
    sources, trials = _sources(verifier, F.normalize(voices.mean(0), dim=0), threshold), []
    pairs = list(product(cloners, enumerate(stretches)))
    for cloner, (index, stretch) in tqdm(pairs, desc="Cloning", disable=None, leave=False):
        said, text = sources[index % len(sources)]
        versions = {"Original": stretch.speech, "Protected": protected[index]}
        for title, reference in zip(CLONES, (stretch.speech, protected[index], refitted[index]), strict=True):
            # The same draws for every clone, so that only the reference differs.
            with torch.random.fork_rng([]):
                torch.manual_seed(stretch.start_s)
                versions[title] = as_pcm16(cloner.clone(reference, said, text))
        versions["Source voice"] = said
        # Enrolled on all the other stretches: a clone must not be matched with the audio it was made from.
        enrolment = F.normalize(voices.sum(0) - voices[index], dim=0)
        scores = dict(zip(versions, (verifier.embed(versions.values()) @ enrolment).tolist(), strict=True))
        trials.append(Trial(stretch.start_s, cloner.name, versions, scores))
    return trials
