"""Clone a user's recording before and after protection, and write one page that says what came of it.

Nothing here goes through the bench, so the study's cache never holds the user's voice.
"""

import math
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from statistics import fmean

import jinja2
import torch
from torch import Tensor
from torch.nn import functional as F
from tqdm.auto import tqdm

from vsmask_core.app.stretches import STRETCH_S, Sample, Stretch, sample_stretches
from vsmask_core.cloners.base import Cloner
from vsmask_core.cloners.registry import load_cloner
from vsmask_core.errors import VSMaskError
from vsmask_core.media.audio import as_pcm16
from vsmask_core.method.profile import Profile
from vsmask_core.method.protector import Protector
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.speakers.base import SpeakerEncoder
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.storage import atomic_path, check_target, file_identity
from vsmask_core.study.corpus import Clip, demo_voices
from vsmask_core.study.display.players import players
from vsmask_core.study.measures.quality import quality_scores
from vsmask_core.training.check import JUDGE, JUDGE_THRESHOLD, PASS_SCORE, REFIT, WORKING_SHARE, leniency

MIN_STRETCHES, MAX_STRETCHES = 3, 12
RAW_CLONE, PROTECTED_CLONE = "Clone of original", "Clone of protected"


@dataclass(frozen=True)
class Trial:
    start_s: int
    #: Audio (samples,) at 16 kHz, and the verifier's score of it, by title.
    versions: dict[str, Tensor]
    scores: dict[str, float]
    quality: dict[str, float]


@dataclass(frozen=True)
class Audit:
    trials: list[Trial]
    threshold: float
    white_box: bool
    #: Whether the verifier is the one that checks a fit, whose rejections are not enough.
    lenient: bool = False

    def accepted(self, title: str) -> int:
        return sum(trial.scores[title] > self.threshold for trial in self.trials)

    def mean_quality(self, measure: str) -> float | None:
        """Over the stretches that have this measure, if any has."""
        values = [t.quality[measure] for t in self.trials if not math.isnan(t.quality.get(measure, math.nan))]
        return fmean(values) if values else None

    @property
    def weakest(self) -> Trial:
        return max(self.trials, key=lambda trial: trial.scores[PROTECTED_CLONE])

    @property
    def _finding(self) -> tuple[str, str]:
        # A clone that passes is a failure whatever else is in doubt.
        if self.accepted(PROTECTED_CLONE):
            return "failed", REFIT
        if self.white_box:
            return "inconclusive", "The profile was fitted against this verifier. Choose another one."
        if self.accepted(RAW_CLONE) < WORKING_SHARE * len(self.trials):
            return "inconclusive", (
                "Clones of the unprotected voice fail too, so this shows nothing about the profile. "
                "Try another cloner, or a clearer recording of one speaker."
            )
        score = fmean(trial.scores["Protected"] for trial in self.trials)
        if self.lenient and score > PASS_SCORE:
            return "failed", f"{leniency(score)} {REFIT}"
        if self.lenient and (doubt := leniency(score)):
            return "protected", f"It is a narrow pass. {doubt}"
        return "protected", "This is one cloner and one verifier: others, and listeners, may judge otherwise."

    @property
    def verdict(self) -> str:
        """`protected`, `failed` or `inconclusive`."""
        return self._finding[0]

    @property
    def summary(self) -> str:
        return (
            f"Audit: {self.verdict}. The verifier took {self.accepted(RAW_CLONE)} of {len(self.trials)} "
            f"clones for you before protection, and {self.accepted(PROTECTED_CLONE)} after. "
            f"{self._finding[1]}"
        )


def _sources(verifier: SpeakerEncoder, voice: Tensor, threshold: float) -> list[Clip]:
    """Sentences for the clones to say: by the closest bundled voice that does not pass as `voice` already."""
    corpus = demo_voices()
    clips = [corpus.select("test", speaker) for speaker in corpus.speakers()]
    scores = verifier.embed(own[0].load() for own in clips) @ voice
    rejected = scores <= threshold
    return clips[int(scores.where(rejected, -1).argmax() if rejected.any() else scores.argmin())]


def _versions(
    stretch: Stretch, profile: Profile, cloner: Cloner, source: Clip, seed: int | None
) -> dict[str, Tensor]:
    # The lead-in brings the stream to about the state that it has at this point of the file.
    stream = torch.cat([stretch.lead_in, stretch.speech]).numpy()
    output = Protector(profile, FIT_RATE_HZ, seed=seed).feed(stream)[len(stretch.lead_in) :]
    protected, said = as_pcm16(torch.from_numpy(output)), source.load()

    def clone(reference: Tensor) -> Tensor:
        # The same draws for both clones, so that only the reference differs.
        with torch.random.fork_rng([]):
            torch.manual_seed(stretch.start_s)
            return as_pcm16(cloner.clone(reference, said, source.text))

    return {
        "Original": stretch.speech,
        "Protected": protected,
        RAW_CLONE: clone(stretch.speech),
        PROTECTED_CLONE: clone(protected),
        "Source voice": said,
    }


def run_trials(
    sample: Sample,
    profile: Profile,
    cloner: Cloner,
    verifier: SpeakerEncoder,
    threshold: float,
    seed: int | None,
) -> Audit:
    voices = verifier.embed(stretch.speech for stretch in sample.stretches)
    sources, trials = _sources(verifier, F.normalize(voices.mean(0), dim=0), threshold), []
    for index, stretch in enumerate(tqdm(sample.stretches, desc="Cloning", disable=None, leave=False)):
        # Enrolled on all the other stretches: a clone must not be matched with the audio it was made from.
        enrolment = F.normalize(voices.sum(0) - voices[index], dim=0)
        versions = _versions(stretch, profile, cloner, sources[index % len(sources)], seed)
        scores = dict(zip(versions, (verifier.embed(versions.values()) @ enrolment).tolist(), strict=True))
        quality = quality_scores(versions["Original"], versions["Protected"])
        trials.append(Trial(stretch.start_s, versions, scores, quality))
    white_box = verifier.name in profile.record.get("against", ())
    return Audit(trials, threshold, white_box, lenient=verifier.name == JUDGE)


def _page(result: Audit, sample: Sample, **names: str) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["clock"] = lambda seconds: str(timedelta(seconds=round(seconds)))
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))
    weakest = players(result.weakest.versions).data
    return template.render(names, audit=result, sample=sample, stretch_s=STRETCH_S, players=weakest)


def audit(
    recording: Path,
    profile: Path,
    page: Path,
    *,
    cloner: str = "knn_frames",
    verifier: str | None = None,
    threshold: float | None = None,
    seed: int | None = None,
    overwrite: bool = False,
) -> Audit:
    """Audit `profile` on the unprotected `recording`, and write `page`, readable by its owner only.

    The default verifier is the one that checks a fit. Another needs a `threshold`, unless one is published.
    """
    inputs = {file_identity(recording), file_identity(profile)}
    check_target(page, inputs, overwrite)
    if threshold is not None and not -1 < threshold < 1:
        raise VSMaskError(f"The threshold is {threshold}. Give a cosine between -1 and 1.")
    fitted, judge = Profile.load(profile), load_encoder(verifier or JUDGE)
    if threshold is None:
        threshold = (
            JUDGE_THRESHOLD if verifier in (None, JUDGE) else getattr(judge, "published_threshold", None)
        )
    if threshold is None:
        raise VSMaskError(f"{judge.name} has no published threshold. Give one with --threshold.")

    # Opened before the slow work, so that a place that cannot be written to is found at once.
    with atomic_path(page, private=True) as partial:
        sample = sample_stretches(recording, MAX_STRETCHES)
        if len(sample.stretches) < MIN_STRETCHES:
            raise VSMaskError(
                f"{recording} holds too little speech. "
                f"Give at least {MIN_STRETCHES * STRETCH_S} s without long pauses."
            )
        attacker = load_cloner(cloner)
        result = run_trials(sample, fitted, attacker, judge, threshold, seed)
        html = _page(result, sample, recording=recording.name, cloner=attacker.name, verifier=judge.name)
        # A file's name need not be valid Unicode.
        partial.write_text(html, "utf-8", "replace")
        check_target(page, inputs, overwrite)
    return result
