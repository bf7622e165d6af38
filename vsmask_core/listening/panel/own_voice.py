"""Fitting and protecting a user's own recording, without the bench, so that its cache never holds it."""

import tempfile
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path, PurePath

from vsmask_core.app.files import write_protected
from vsmask_core.app.fit import fit
from vsmask_core.errors import VSMaskError
from vsmask_core.listening.panel.lab import before_and_after
from vsmask_core.listening.panel.view import View, pictures, sounds
from vsmask_core.media.audio import read_speech
from vsmask_core.media.decoding import open_recording
from vsmask_core.media.formats import FORMATS
from vsmask_core.method.profile import Profile
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.study.defences import protection_by
from vsmask_core.training.check import Check
from vsmask_core.training.fitting import join_speech

LONGEST_S = 30 * 60
EXCERPT_S = 8
EXCERPT_PEAK = 0.3
HEADLINES = {
    "protected": "The profile passed its check.",
    "failed": "The profile FAILED its check.",
    "inconclusive": "The check could not tell whether the profile protects you.",
}


def _refuse_if_long(path: Path) -> None:
    """By decoding, as a browser's recording states no length and a small file can hold hours."""
    with open_recording(path) as recording:
        totals = accumulate(len(chunk) for chunk in recording.read(recording.rate_hz))  # type: ignore[arg-type]
        if any(samples > LONGEST_S * recording.rate_hz for samples in totals):
            raise VSMaskError(
                f"{path} lasts over {LONGEST_S // 60} minutes. Shorten it, or use `vsmask fit`."
            )


def _view(profile: Profile, source: Path, name: PurePath) -> View:
    check = Check(**profile.record["check"])
    lines = [check.summary, "Keep the profile private: whoever holds it can undo the protection."]
    saved = source.with_name("profile")
    profile.save(saved)
    downloads = {"me.vsmask": saved.read_bytes()}

    suffix = name.suffix.lower() if name.suffix.lower() in FORMATS else ".wav"
    target, download = source.with_name(f"protected{suffix}"), f"{name.stem}-protected{suffix}"
    try:
        # Whatever the check's verdict, which the panel shows beside the download.
        notes = write_protected(source, target, profile)
        downloads[download] = target.read_bytes()
    except VSMaskError as error:
        # The profile took minutes, and is of use without this file.
        notes = [f"The recording could not be protected here. {error}"]
    lines += [note.replace(str(source), name.name).replace(str(target), download) for note in notes]

    excerpt = join_speech([read_speech(source)])[: EXCERPT_S * FIT_RATE_HZ]
    excerpt = EXCERPT_PEAK * excerpt / excerpt.abs().max()
    versions = before_and_after(excerpt, protection_by(profile)(excerpt, 0))
    return View(HEADLINES[check.verdict], lines, sounds(versions), pictures(versions), downloads=downloads)


def fit_own_voice(
    name: str, content: bytes, strength_db: float, steps: int, on_step: Callable[[], None]
) -> View:
    """Fit the file `content`. Its `name` is only shown, and never used as a path."""
    with tempfile.TemporaryDirectory(prefix="vsmask-") as folder:
        source = Path(folder) / "upload"

        def stepped(_loss: float) -> None:
            # The fit has read the file by now. A kernel that is killed midway should leave no voice behind.
            source.unlink(missing_ok=True)
            on_step()

        try:
            source.write_bytes(content)
            _refuse_if_long(source)
            profile = fit(source, strength_db=strength_db, steps=steps, progress=False, on_step=stepped)
            source.write_bytes(content)
            return _view(profile, source, PurePath(name))
        except VSMaskError as error:
            raise VSMaskError(str(error).replace(str(source), name)) from error
