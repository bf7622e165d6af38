"""The check that ends a fit: does a verifier outside the loss know the speaker, before or after a refit?"""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.method.profile import Profile
from vsmask_core.method.protector import Protector
from vsmask_core.method.settings import FIT_RATE_HZ, PRESETS, Settings
from vsmask_core.seeding import generator
from vsmask_core.speakers.base import SpeakerEncoder
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.training.decoys import decoy_voices
from vsmask_core.training.fitting import fit_profile
from vsmask_core.training.objective import Encoder, spread_pieces
from vsmask_core.training.refit import OVERHEARD_S, refit

JUDGE = "demo_judge"
#: Where the judge accepts 1% of impostors among the development speakers.
JUDGE_THRESHOLD = 0.33
#: The judge learnt from the same speech as the surrogates and is easier to fool than a large verifier, so
#: getting under its threshold is not enough. These limits on its mean score were set on the development
#: speakers, against CAM++'s verdicts on their clones: as protected, and after the attacker's refit.
PASS_SCORE, REFIT_SCORE = 0.1, 0.18
#: Under this the voice is nearer its own opposite than a stranger's is, which gives the speaker away.
OVERSHOOT_SCORE = -0.3
#: Each further round of a fit pays this share of the last one's price on audible damage.
PRICE_SHARE = 0.7
#: Two recordings of one development speaker stay above this. So can two people who sound alike.
SAME_VOICE_SCORE = 0.4
PIECE_SAMPLES = 3 * FIT_RATE_HZ
MIN_PIECES, MAX_PIECES = 2, 8
SURVEYED_PIECES = 40
#: The share of the unprotected trials that must pass before a rejection is the profile's merit.
WORKING_SHARE = 0.75
FIT_AGAIN = "Do not rely on this profile. Fit again: each fit aims at another voice, and some hide better."


def leniency(score: float) -> str:
    """What to expect of speech that the judge rejects with this mean score; empty where it is low enough."""
    if score <= PASS_SCORE:
        return ""
    return (
        f"This verifier is lenient: it scores the protected speech {score:.2f}, "
        f"and above {PASS_SCORE} a larger one accepts many clones."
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
    #: None where the profile fails without it, which saves the attacker's time.
    refit_score: float | None = None
    at_defaults: bool = False

    @property
    def knows_voice(self) -> bool:
        return self.raw_accepted >= WORKING_SHARE * self.pieces

    @property
    def fault(self) -> str:
        """Why the profile fails; empty if it does not."""
        if self.protected_accepted or (self.knows_voice and self.protected_score > PASS_SCORE):
            return f"Too much of your voice is left: a pass needs no clip known, and {PASS_SCORE} or less."
        if self.protected_score < OVERSHOOT_SCORE:
            return f"Under {OVERSHOOT_SCORE} it is the opposite of your voice, which gives yours away."
        if (self.refit_score or 0) > REFIT_SCORE:
            return f"That gives your voice back: a pass needs {REFIT_SCORE} or less."
        return ""

    @property
    def shortfall(self) -> tuple[bool, float]:
        """Orders failed checks from the nearest miss to the worst."""
        return self.refit_score is None, self.refit_score or abs(self.protected_score)

    @property
    def verdict(self) -> str:
        """`protected`, `failed` or `inconclusive`."""
        if self.fault:
            return "failed"
        return "protected" if self.knows_voice and not self.several_voices else "inconclusive"

    @property
    def summary(self) -> str:
        counts = (
            f"A verifier outside the loss knew you in {self.raw_accepted} of {self.pieces} held-out clips "
            f"before protection (mean score {self.raw_score:.2f}) and in {self.protected_accepted} after "
            f"({self.protected_score:.2f})."
        )
        if self.refit_score is not None:
            counts += f" An attacker who ran VSMask on the protected speech reached {self.refit_score:.2f}."
        if self.several_voices:
            advice = "The recordings seem to hold several voices. Fit again on one speaker's speech alone."
        elif self.fault and not self.at_defaults:
            advice = "Do not rely on this profile. Fit again at the default settings."
        else:
            advice = {
                "protected": "Strong attackers still get through at times: see the README's limits.",
                "failed": FIT_AGAIN,
                "inconclusive": "It does not know your raw voice either. Fit again on clearer speech.",
            }[self.verdict]
        return " ".join(filter(None, [f"Check: {self.verdict}.", counts, self.fault, advice]))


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


def _through(profile: Profile, speech: Tensor, seed: int | None) -> Tensor:
    """Speech of any shape as one stream, so that the predictor is checked as well as the header."""
    stream = Protector(profile, FIT_RATE_HZ, seed=seed, allow_failed=True)
    return torch.from_numpy(stream.feed(speech.flatten().numpy())).view_as(speech)


@torch.no_grad()
def check_profile(
    profile: Profile, judge: Encoder, fitted: Tensor, held_out: Tensor, seed: int | None
) -> Check:
    """Enrol `judge` on `fitted`, (samples,), and score `held_out`, (pieces, samples), in three versions."""
    voices = F.normalize(judge(spread_pieces(fitted, PIECE_SAMPLES, SURVEYED_PIECES)))
    enrolment, protected = F.normalize(voices.mean(0), dim=0), _through(profile, held_out, seed)
    raw_voices = F.normalize(judge(held_out))
    before, after = raw_voices @ enrolment, F.normalize(judge(protected)) @ enrolment
    check = Check(
        pieces=len(held_out),
        raw_accepted=int((before > JUDGE_THRESHOLD).sum()),
        protected_accepted=int((after > JUDGE_THRESHOLD).sum()),
        raw_score=float(before.mean()),
        protected_score=float(after.mean()),
        threshold=JUDGE_THRESHOLD,
        several_voices=holds_several_voices(torch.cat([voices, raw_voices])),
    )
    if check.fault:
        return check
    attacker = refit(_through(profile, fitted[: OVERHEARD_S * FIT_RATE_HZ], seed), seed)
    restored = F.normalize(judge(_through(attacker, protected, seed))) @ enrolment
    return replace(check, refit_score=float(restored.mean()))


def fit_checked(
    speech: Tensor,
    encoders: Mapping[str, SpeakerEncoder],
    settings: Settings,
    *,
    seed: int | None = None,
    progress: bool = True,
    on_step: Callable[[float], None] | None = None,
) -> Profile:
    """Fit to joined `speech`, (samples,), and check. While that fails, allow more damage and fit again.

    So each speaker gives up only as much quality as their voice needs. If no round passes, the nearest miss
    is returned. The profile's record holds its `check`, its `verdict` and the `rounds` that were fitted.
    """
    judge, (fitted, held_out), random = load_encoder(JUDGE), hold_out(speech), generator(seed)
    tries: list[tuple[Check, Profile]] = []
    for number in range(settings.rounds):
        priced = replace(settings, quality_weight=settings.quality_weight * PRICE_SHARE**number)
        profile = fit_profile(
            [fitted], encoders, decoy_voices(), priced, seed=seed, progress=progress, on_step=on_step
        )
        check = check_profile(profile, judge, fitted, held_out, seed)
        tries.append((replace(check, at_defaults=settings == PRESETS["live"]), profile))
        if not check.fault or check.several_voices:
            break
        seed = None if seed is None else int(torch.randint(2**62, (), generator=random))
    check, profile = min(tries, key=lambda tried: (bool(tried[0].fault), tried[0].shortfall))
    verdict = {"outcome": check.verdict, "summary": check.summary}
    profile.record |= {"check": asdict(check), "verdict": verdict, "rounds": len(tries)}
    return profile
