"""Fitting and protecting a user's own recording, without the bench, so that its cache never holds it."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from itertools import islice
from pathlib import Path, PurePath
from threading import Lock

import torch
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.app.files import write_protected
from vsmask_core.app.fit import MIN_RECORDED_S, fit
from vsmask_core.errors import VSMaskError
from vsmask_core.listening.panel.lab import before_and_after
from vsmask_core.listening.panel.progress import Progress, Report, stage
from vsmask_core.listening.panel.view import View, pictures, sounds
from vsmask_core.media.formats import FORMATS
from vsmask_core.media.sampling import PIECE_S, pieces, read_spread
from vsmask_core.method.profile import Profile
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study.defences import protection_by
from vsmask_core.training.check import JUDGE, PIECE_SAMPLES, SURVEYED_PIECES, Check, holds_several_voices
from vsmask_core.training.fitting import join_speech, require_speech
from vsmask_core.training.objective import spread_pieces

LONGEST_S = 30 * 60
EXCERPT_S = 8
EXCERPT_PEAK = 0.3
HEADLINES = {
    "protected": "The profile passed its check.",
    "failed": "The profile FAILED its check, so nothing was protected.",
    "inconclusive": "The check could not tell whether the profile protects you.",
}


def _refuse_if_long(path: Path) -> None:
    """By decoding, as a browser's recording states no length and a small file can hold hours."""
    if list(islice(pieces(path), LONGEST_S // PIECE_S, LONGEST_S // PIECE_S + 1)):
        raise VSMaskError(f"{path} lasts over {LONGEST_S // 60} minutes. Shorten it, or use `vsmask fit`.")


class Upload:
    """A file in memory. Its `name` is only shown, and never used as a path."""

    excerpt: Tensor
    speech_s: int
    several_voices: bool

    def __init__(self, name: str, content: bytes) -> None:
        self.name, self._content = name, content
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._forgotten, self._lock = False, Lock()

    def forget(self) -> None:
        """It is off the disk when this returns, whatever another thread is doing with it."""
        with self._lock:
            self._forgotten, self._content = True, b""
            if self._folder:
                self._folder.cleanup()

    @contextmanager
    def _on_disk(self) -> Iterator[Path]:
        """The decoder needs a file. The folder is private, and also goes when Python exits."""
        with self._lock:
            if self._forgotten:
                raise CancelledError
            self._folder = folder = tempfile.TemporaryDirectory(prefix="vsmask-")
            source = Path(folder.name) / "upload"
            source.write_bytes(self._content)
        try:
            yield source
        except VSMaskError as error:
            raise VSMaskError(str(error).replace(str(source), self.name)) from error
        finally:
            with self._lock:
                folder.cleanup()

    @torch.no_grad()
    def examine(self) -> None:
        """Find out now whatever would make a fit fail."""
        with self._on_disk() as source:
            _refuse_if_long(source)
            speech = join_speech(read_spread([source]))
        require_speech(speech, MIN_RECORDED_S)
        voices = F.normalize(load_encoder(JUDGE)(spread_pieces(speech, PIECE_SAMPLES, SURVEYED_PIECES)))
        self.speech_s, self.several_voices = len(speech) // FIT_RATE_HZ, holds_several_voices(voices)
        excerpt = speech[: EXCERPT_S * FIT_RATE_HZ]
        self.excerpt = EXCERPT_PEAK * excerpt / excerpt.abs().max()

    def fitted(self, strength_db: float, quality_weight: float | None, steps: int, report: Report) -> View:
        with stage(report, Progress(f"Fitting {self.name}", total=steps)), self._on_disk() as source:
            profile = fit(
                source,
                strength_db=strength_db,
                quality_weight=quality_weight,
                steps=steps,
                progress=False,
                # The fit has read the file by then. A kernel that is killed should leave no voice behind.
                on_step=lambda _loss: source.unlink(missing_ok=True),
            )
        check = Check(**profile.record["check"])
        if check.verdict == "failed":
            return View(HEADLINES["failed"], [check.summary], verdict="failed")

        report(Progress(f"Protecting {self.name}"))
        downloads, notes = self._files(profile)
        lines = [check.summary, "Keep the profile private: whoever holds it can undo the protection.", *notes]
        versions = before_and_after(self.excerpt, protection_by(profile)(self.excerpt, 0))
        return View(
            HEADLINES[check.verdict],
            lines,
            sounds(versions),
            pictures(versions),
            downloads=downloads,
            verdict=check.verdict,
        )

    def _files(self, profile: Profile) -> tuple[dict[str, bytes], list[str]]:
        """The profile and the protected recording by name, and the notes of `vsmask protect`."""
        name = PurePath(self.name)
        suffix = name.suffix.lower() if name.suffix.lower() in FORMATS else ".wav"
        with self._on_disk() as source:
            saved, target = source.with_name("profile"), source.with_name(f"protected{suffix}")
            profile.save(saved)
            files, download = {"me.vsmask": saved.read_bytes()}, f"{name.stem}-protected{suffix}"
            try:
                notes = write_protected(source, target, profile)
                files[download] = target.read_bytes()
            except VSMaskError as error:
                # The profile took minutes, and is of use without this file.
                notes = [f"The recording could not be protected here. {error}"]
        return files, [note.replace(str(source), name.name).replace(str(target), download) for note in notes]
