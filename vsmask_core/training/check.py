"""The check that ends a fit: does a verifier outside the loss still know the speaker in held-out speech?"""

import logging
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.errors import VSMaskError
from vsmask_core.method.profile import Profile
from vsmask_core.method.protector import Protector
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.training.objective import Encoder, spread_pieces

JUDGE = "demo_judge"
#: Where the judge accepts 1% of impostors among the development speakers.
JUDGE_THRESHOLD = 0.33
#: The judge learnt from the same speech as the surrogates and is far easier to fool than a large verifier, so
#: getting under its threshold is not enough. Of the development speakers' clones, CAM++ accepted most where
#: the judge's mean score was above the first of these, and some where it was above the second.
PASS_SCORE, STRONG_SCORE = -0.15, -0.36
#: Two recordings of one development speaker stay above this. So can two people who sound alike.
SAME_VOICE_SCORE = 0.4
PIECE_SAMPLES = 3 * FIT_RATE_HZ
MIN_PIECES, MAX_PIECES = 2, 8
SURVEYED_PIECES = 40
#: The share of the unprotected trials that must pass before a rejection is the profile's merit.
WORKING_SHARE = 0.75
REFIT = "Do not rely on this profile. Fit again with more speech, at the default settings."


def leniency(score: float) -> str:
    """What to expect of speech that the judge rejects with this mean score; empty where it is low enough."""
    if score <= STRONG_SCORE:
        return ""
    mark, share = (PASS_SCORE, "most") if score > PASS_SCORE else (STRONG_SCORE, "some")
    return (
        f"This verifier is lenient: it scores the protected speech {score:.2f}, "
        f"and above {mark} a larger one accepts {share} clones."
    )


@dataclass(frozen=True)
class Check:
    pieces: int
    raw_accepted: int
    protected_accepted: int
    raw_score: float
    protected_score: float
    threshold: float
    several_voices: bool

    @property
    def verdict(self) -> str:
        """`protected`, `failed` or `inconclusive`."""
        knows_voice = self.raw_accepted >= WORKING_SHARE * self.pieces
        if self.protected_accepted or (knows_voice and self.protected_score > PASS_SCORE):
            return "failed"
        return "protected" if knows_voice and not self.several_voices else "inconclusive"

    @property
    def summary(self) -> str:
        counts = (
            f"A verifier outside the loss knew you in {self.raw_accepted} of {self.pieces} held-out clips "
            f"before protection (mean score {self.raw_score:.2f}) and in {self.protected_accepted} after "
            f"({self.protected_score:.2f}; a pass needs {PASS_SCORE} or less)."
        )
        if self.several_voices:
            advice = "The recordings seem to hold several voices. Fit again on one speaker's speech alone."
        elif self.verdict == "protected" and (doubt := leniency(self.protected_score)):
            advice = f"It is a narrow pass. {doubt}"
        else:
            advice = {
                "protected": "Strong cloners still get through at times: see the README's limits.",
                "failed": REFIT,
                "inconclusive": "It does not know your raw voice either. Fit again on clearer speech.",
            }[self.verdict]
        return f"Check: {self.verdict}. {counts} {advice}"


def hold_out(speech: Tensor) -> tuple[Tensor, Tensor]:
    """Split (samples,) into speech to fit on, and about a sixth of it as (pieces, samples) from all over."""
    pieces = list(speech.split(PIECE_SAMPLES))
    whole = len(speech) // PIECE_SAMPLES
    count = min(max(whole // 6, MIN_PIECES), MAX_PIECES)
    chosen = [int((index + 0.5) * whole / count) for index in range(count)]
    kept = [piece for index, piece in enumerate(pieces) if index not in chosen]
    return torch.cat(kept), torch.stack([pieces[index] for index in chosen])


def holds_several_voices(voices: Tensor) -> bool:
    """Whether unit embeddings (pieces, dimensions) form two groups that the judge takes for strangers."""
    centred = voices - voices.mean(0)
    order = (centred @ torch.linalg.svd(centred, full_matrices=False).Vh[0]).argsort()
    # One or two stray pieces are more likely a cough than a person.
    splits = (voices[order].tensor_split([cut]) for cut in range(3, len(voices) - 2))
    return any(F.cosine_similarity(one.mean(0), other.mean(0), 0) < SAME_VOICE_SCORE for one, other in splits)


@torch.no_grad()
def check_profile(
    profile: Profile, judge: Encoder, fitted: Tensor, held_out: Tensor, seed: int | None
) -> Check:
    """Enrol `judge` on `fitted`, (samples,), and score `held_out`, (pieces, samples), raw and protected."""
    voices = F.normalize(judge(spread_pieces(fitted, PIECE_SAMPLES, SURVEYED_PIECES)))
    enrolment = F.normalize(voices.mean(0), dim=0)
    # As one stream, so that the predictor is checked as well as the header.
    protected = Protector(profile, FIT_RATE_HZ, seed=seed).feed(held_out.flatten().numpy())
    raw_voices, protected_voices = (
        F.normalize(judge(x)) for x in (held_out, torch.from_numpy(protected).view_as(held_out))
    )
    before, after = raw_voices @ enrolment, protected_voices @ enrolment
    return Check(
        pieces=len(held_out),
        raw_accepted=int((before > JUDGE_THRESHOLD).sum()),
        protected_accepted=int((after > JUDGE_THRESHOLD).sum()),
        raw_score=float(before.mean()),
        protected_score=float(after.mean()),
        threshold=JUDGE_THRESHOLD,
        several_voices=holds_several_voices(torch.cat([voices, raw_voices])),
    )


def vet(profile: Profile, allow_failed: bool) -> None:
    """Before a profile is used: refuse one that failed its check, and recall any other doubt."""
    if "check" not in profile.record:
        return
    check = Check(**profile.record["check"])
    if check.verdict == "failed" and not allow_failed:
        raise VSMaskError(
            "This profile does not protect: it failed the check that ended its fit. "
            "Fit again with more speech and the defaults, or pass --allow-failed."
        )
    if check.verdict != "protected":
        logging.getLogger(__name__).warning("%s", check.summary)
