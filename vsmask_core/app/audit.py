"""Clone a user's recording before and after protection, and write one page that says what came of it.

Nothing here goes through the bench, so the study's cache never holds the user's voice.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import fmean

import torch
from scipy.signal import correlate
from torch import Tensor

from vsmask_core.app.pages import sounds, write_page
from vsmask_core.app.strangers import ENCODER, STRANGER_BELOW, encoder
from vsmask_core.app.stretches import STRETCH_S, Sample, Stretch, sample_stretches
from vsmask_core.app.trials import CLONES, Audit, run_trials
from vsmask_core.cloners.registry import load_cloner
from vsmask_core.errors import VSMaskError
from vsmask_core.media.audio import as_pcm16
from vsmask_core.media.quality import quality_scores
from vsmask_core.media.sampling import pieces
from vsmask_core.method.profile import Profile
from vsmask_core.method.protector import Protector
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.storage import file_identity, new_file
from vsmask_core.training.check import JUDGE, JUDGE_THRESHOLD

#: `knn_frames` alone misses the voices that are hardest to protect.
CLONERS = ("knn_frames", "knn_vc")
MIN_STRETCHES, MAX_STRETCHES = 3, 12
#: The development speakers score 0.40 or more on their own voiceprint, and 0.32 at most on another's.
DOUBTFUL_BELOW = 0.35
#: A codec's padding can move a finished file against its original by this much.
MAX_SHIFT_SAMPLES = FIT_RATE_HZ * 3 // 10
#: STOI is far under the first for other words, and above the second only for untouched speech.
SAME_WORDS_STOI, UNTOUCHED_STOI = 0.45, 0.995


def _own_stretches(recording: Path, sample: Sample, profile: Profile) -> tuple[list[Stretch], bool]:
    """Those that may be the profile's speaker's, which most must, and whether even they are in doubt."""
    if (voice := profile.record.get("voiceprint", {}).get(ENCODER)) is None:
        return sample.stretches, False
    scores = encoder().embed(stretch.speech for stretch in sample.stretches) @ torch.tensor(voice)
    own = [
        stretch for stretch, score in zip(sample.stretches, scores, strict=True) if score >= STRANGER_BELOW
    ]
    if len(own) < max(MIN_STRETCHES, len(scores) / 2):
        raise VSMaskError(
            f"{len(scores) - len(own)} of {len(scores)} stretches of {recording} do not sound like the "
            "profile's speaker: they are protected already, or are another person's voice. Give your own "
            "unprotected recording. To check a protected file, add it with --protected."
        )
    return own, bool(scores.median() < DOUBTFUL_BELOW)


def _protected_by(profile: Profile, stretch: Stretch, seed: int | None) -> Tensor:
    # The lead-in brings the stream to about the state that it has at this point of the file.
    stream = torch.cat([stretch.lead_in, stretch.speech]).numpy()
    output = Protector(profile, FIT_RATE_HZ, seed=seed, allow_failed=True).feed(stream)
    return as_pcm16(torch.from_numpy(output[len(stretch.lead_in) :]))


def _read_from(finished: Path, stretches: Sequence[Stretch]) -> list[Tensor]:
    """What `finished` holds at the times of `stretches`."""
    wanted = {stretch.start_s // STRETCH_S for stretch in stretches}
    found = [
        piece for index, piece in enumerate(islice(pieces(finished), max(wanted) + 1)) if index in wanted
    ]
    if len(found) < len(wanted) or len(found[-1]) < len(stretches[-1].speech) - MAX_SHIFT_SAMPLES:
        raise VSMaskError(f"{finished} is shorter than the original. Give the file that it was made from.")
    return found


def _aligned(original: Tensor, protected: Tensor) -> tuple[Tensor, Tensor]:
    """The part that both hold, (samples,) each, with any shift between them taken out."""
    inner = protected[MAX_SHIFT_SAMPLES:-MAX_SHIFT_SAMPLES]
    start = int(abs(correlate(original.numpy(), inner.numpy(), "valid")).argmax())
    return original[start : start + len(inner)], inner


def _mean_quality(stretches: Sequence[Stretch], protected: Sequence[Tensor]) -> dict[str, float]:
    """Each measure over the stretches that have it. One that none has is left out."""
    rows = [quality_scores(*_aligned(s.speech, audio)) for s, audio in zip(stretches, protected, strict=True)]
    values = {measure: [row[measure] for row in rows if not math.isnan(row[measure])] for measure in rows[0]}
    return {measure: fmean(known) for measure, known in values.items() if known}


def _require_protected_copy(finished: Path, recording: Path, stoi: float) -> None:
    if stoi < SAME_WORDS_STOI:
        raise VSMaskError(
            f"{finished} does not say what {recording} says at the same times. "
            "Give the file that it was made from, with the same cuts."
        )
    if stoi > UNTOUCHED_STOI:
        raise VSMaskError(
            f"{finished} sounds just like {recording}, so it is not protected, or both are. "
            "Give the original, and the output of `vsmask protect`."
        )


def audit(
    recording: Path,
    profile: Path,
    page: Path,
    *,
    finished: Path | None = None,
    cloners: Sequence[str] | None = None,
    verifier: str | None = None,
    threshold: float | None = None,
    seed: int | None = None,
    overwrite: bool = False,
) -> Audit:
    """Audit `profile` on the unprotected `recording`, and write `page`, readable by its owner only.

    With `finished`, the protected speech is read from that file rather than made afresh. The default verifier
    is the one that checks a fit. Another needs a `threshold`, unless one is published.
    """
    inputs = {file_identity(path) for path in (recording, profile, finished) if path}
    # Claimed before the slow work, so that a place that cannot be written to is found at once.
    with new_file(page, inputs, overwrite, private=True) as partial:
        if threshold is not None and not -1 < threshold < 1:
            raise VSMaskError(f"The threshold is {threshold}. Give a cosine between -1 and 1.")
        fitted, judge = Profile.load(profile), load_encoder(verifier or JUDGE)
        if threshold is None:
            threshold = (
                JUDGE_THRESHOLD if verifier in (None, JUDGE) else getattr(judge, "published_threshold", None)
            )
        if threshold is None:
            raise VSMaskError(f"{judge.name} has no published threshold. Give one with --threshold.")

        sample = sample_stretches(recording, MAX_STRETCHES)
        if len(sample.stretches) < MIN_STRETCHES:
            raise VSMaskError(
                f"{recording} holds too little speech. "
                f"Give at least {MIN_STRETCHES * STRETCH_S} s without long pauses."
            )
        own, doubtful = _own_stretches(recording, sample, fitted)
        protected = _read_from(finished, own) if finished else [_protected_by(fitted, s, seed) for s in own]
        quality = _mean_quality(own, protected)
        if finished:
            _require_protected_copy(finished, recording, quality["stoi"])

        attackers = [load_cloner(name) for name in dict.fromkeys(cloners or CLONERS)]
        trials = run_trials(own, protected, attackers, judge, threshold, seed)
        result = Audit(trials, threshold, judge.name in fitted.record.get("against", ()), doubtful)
        write_page(
            partial,
            "audit.html",
            audit=result,
            clones=CLONES,
            finished=finished and finished.name,
            quality=quality,
            recording=recording.name,
            sample=replace(sample, stretches=own),
            sounds=sounds(result.weakest.versions, FIT_RATE_HZ),
            strangers=len(sample.stretches) - len(own),
            stretch_s=STRETCH_S,
            verifier=judge.name,
        )
    return result
