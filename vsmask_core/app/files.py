"""Protecting a file, or a folder of them."""

import logging
import secrets
from pathlib import Path

import av
from tqdm.auto import tqdm

from vsmask_core.app.levelling import loudness_trim
from vsmask_core.app.strangers import StrangerWatch
from vsmask_core.errors import VSMaskError
from vsmask_core.media.audio import is_audio, no_recordings, visible_files
from vsmask_core.media.decoding import Samples, open_recording
from vsmask_core.media.encoding import rewrite
from vsmask_core.media.extras import losses
from vsmask_core.media.formats import FORMATS, format_of
from vsmask_core.method.profile import Profile
from vsmask_core.method.protector import Protector
from vsmask_core.storage import atomic_path, cannot_write, check_target, file_identity
from vsmask_core.training.check import vet

log = logging.getLogger(__name__)


def write_protected(
    source: Path, target: Path, profile: Profile, seed: int | None = None, progress: bool = False
) -> list[str]:
    """`protect` for one file, without its checks of the profile and the target.

    Returns notes for the user: what the target lacks, and whether someone else speaks in it.
    """
    format_ = format_of(target)
    # The trim is measured on a trial run, which must be the same as the real one.
    seed = secrets.randbits(128) if seed is None else seed
    trim = loudness_trim(source, profile, seed)
    with open_recording(source) as recording:
        protector = Protector(profile, recording.rate_hz, recording.channels, seed)
        watch = StrangerWatch(profile.record.get("voiceprint", {}), recording.rate_hz)
        total_s = recording.duration_s
        with tqdm(
            desc=source.name, total=total_s, unit="s", unit_scale=True, leave=False, disable=not progress
        ) as bar:

            def feed(chunk: Samples) -> Samples:
                # A header's duration can fall short of the truth.
                chunk_s = len(chunk) / recording.rate_hz
                bar.update(min(chunk_s, total_s - bar.n) if total_s else chunk_s)
                protected = protector.feed(trim * chunk)
                watch.hear(chunk)
                return protected

            try:
                with atomic_path(target) as partial:
                    rewrite(recording, partial, format_, feed)
                    with open_recording(partial) as written:
                        lost = losses(recording, written)
            except OSError as error:
                raise cannot_write(target, error) from error
            except av.FFmpegError as error:
                raise VSMaskError(
                    f"Cannot write {target}: {error.strerror}. Check the free space, or write a .wav file."
                ) from error
    notes = [f"{target} was written without {'; '.join(lost)}."] if lost else []
    return [*notes, f"{source}: {watch.finding}"] if watch.finding else notes


def _plan_folder(source: Path, target: Path) -> dict[Path, Path]:
    """Each recording's target."""
    if file_identity(source) == file_identity(target) or target.is_file():
        raise VSMaskError(f"{source} is a folder, so the output must be another folder, not {target}.")
    files = visible_files(source)
    if target.resolve().is_relative_to(source.resolve()):
        files = [file for file in files if not file.resolve().is_relative_to(target.resolve())]
    plan = {}
    for file in files:
        name = file.relative_to(source)
        if is_audio(file):
            plan[file] = target / (name if file.suffix.lower() in FORMATS else f"{name}.wav")
    if not plan:
        raise no_recordings(source)
    if strays := [str(file.relative_to(source)) for file in files if file not in plan]:
        more = f" and {len(strays) - 5} more" if len(strays) > 5 else ""
        log.warning("Skipped, as not named like audio: %s%s.", ", ".join(strays[:5]), more)
    return plan


def protect(
    source: str | Path,
    target: str | Path,
    profile: Profile | str | Path,
    *,
    seed: int | None = None,
    overwrite: bool = False,
    allow_failed: bool = False,
    progress: bool = True,
) -> list[Path]:
    """Protect a file, or every recording in a folder, and return the files written.

    The target's extension names its format. What that format could not keep is logged as a warning. In a
    folder, bad files are logged once the others are done, and then raise one `VSMaskError`.
    """
    source, target = Path(source), Path(target)
    if not isinstance(profile, Profile):
        profile = Profile.load(profile)
    vet(profile, allow_failed)
    is_folder = source.is_dir()
    plan = (
        _plan_folder(source, target)
        if is_folder
        else {source: target / source.name if target.is_dir() else target}
    )
    inputs = set(map(file_identity, plan))
    notes, failures = [], {}
    try:
        for file, output in tqdm(plan.items(), unit="file", disable=not (progress and is_folder)):
            try:
                check_target(output, inputs, overwrite)
                notes += write_protected(file, output, profile, seed, progress)
            except (VSMaskError, OSError) as error:
                if not is_folder:
                    raise
                failures[file] = str(error) if str(file) in str(error) else f"{file}: {error}"
    finally:
        for line in [*notes, *failures.values()]:
            log.warning("%s", line)
    if failures:
        names = ", ".join(str(file.relative_to(source)) for file in failures)
        raise VSMaskError(f"{len(failures)} of {len(plan)} files were not protected: {names}.")
    return list(plan.values())
