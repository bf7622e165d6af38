"""Protecting a file, or a folder of them."""

import logging
import math
import threading
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import av
from tqdm.auto import tqdm

from vsmask_core.app.cast import Cast, ProfileSource
from vsmask_core.app.folders import plan_folder
from vsmask_core.app.levelling import loudness_trim
from vsmask_core.app.parallel import Feed, protected_chunks, workers
from vsmask_core.app.skipping import Range, Skipper, checked_ranges, refuse_speech
from vsmask_core.app.strangers import StrangerWatch
from vsmask_core.app.true_peak import TruePeakLimiter
from vsmask_core.app.turns import TurnProtector, find_turns, talking_times
from vsmask_core.errors import VSMaskError
from vsmask_core.media.decoding import Recording, open_recording
from vsmask_core.media.encoding import open_writer
from vsmask_core.media.extras import losses
from vsmask_core.media.formats import LOSSY_CODECS, Format, choose_codec, format_of
from vsmask_core.method.profile import Profile
from vsmask_core.method.protector import Protector
from vsmask_core.storage import cannot_write, file_identity, new_file, sweep

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Job:
    """What is the same for every file of one call."""

    cast: Cast
    seed: int | None
    skip: Sequence[Range]
    inputs: set[tuple[int, int] | None]
    overwrite: bool
    #: Ctrl-C reaches the main thread only, which passes it on through this.
    stopped: threading.Event = field(default_factory=threading.Event)

    def run(self, source: Path, target: Path, progress: bool = False) -> list[str]:
        """Protect one file, and return notes for the user."""
        format_ = format_of(target)
        with open_recording(source) as recording:
            try:
                with new_file(target, self.inputs, self.overwrite, swept=True) as path:
                    notes = self._rewrite(recording, path, format_, progress)
                    with open_recording(path) as written:
                        lost = losses(recording, written)
            except OSError as error:
                raise cannot_write(target, error) from error
            except av.FFmpegError as error:
                raise VSMaskError(
                    f"Cannot write {target}: {error.strerror}. Write a .wav or an .mkv file."
                ) from error
        notes = [f"{source}: {note}" for note in notes + recording.timeline.notes]
        return [f"{target} was written without {'; '.join(lost)}.", *notes] if lost else notes

    def _rewrite(self, recording: Recording, path: Path, format_: Format, progress: bool) -> list[str]:
        cast, rate_hz, channels = self.cast, recording.rate_hz, recording.channels
        limiter = TruePeakLimiter(rate_hz, channels, choose_codec(format_, recording) in LOSSY_CODECS)
        refuse_speech(recording.path, self.skip)
        turns = find_turns(recording.path, cast.voices(), self.skip) if len(cast.profiles) > 1 else []
        skipper = Skipper(self.skip, rate_hz)
        watch = StrangerWatch(cast.voiceprints[0], rate_hz, cast.voiceprints[1:])

        def open_stream(position: int) -> Feed:
            seed = None if self.seed is None else self.seed + position
            if turns:
                return TurnProtector(cast.profiles, turns, rate_hz, channels, seed, position).feed
            return Protector(cast.profiles[0], rate_hz, channels, seed, allow_failed=True).feed

        name, total_s = recording.path.name, recording.duration_s
        with (
            open_writer(recording, path, format_) as write,
            closing(protected_chunks(recording, open_stream)) as chunks,
            tqdm(
                desc=name, total=total_s, unit="s", unit_scale=True, leave=False, disable=not progress
            ) as bar,
        ):
            for index, (raw, protected, last) in enumerate(chunks):
                if self.stopped.is_set():
                    raise KeyboardInterrupt
                if last and not index:
                    protected *= loudness_trim(raw, protected, rate_hz)
                spoken, output = skipper.feed(*limiter.feed(raw, protected, last))
                watch.hear(spoken)
                write(output)
                # A header's duration can fall short of the truth.
                bar.update(min(len(raw) / rate_hz, total_s - bar.n if total_s else math.inf))
        return [note for note in (turns and talking_times(turns, cast.names), watch.finding) if note]

    def run_all(self, plan: dict[Path, Path], progress: bool) -> list[Path]:
        """Protect several files at once, log their notes and faults, and return those that failed."""
        notes, failures = [], {}
        with workers() as pool:
            try:
                runs = {file: pool.submit(self.run, file, output) for file, output in plan.items()}
                for file, run in tqdm(runs.items(), unit="file", disable=not progress):
                    try:
                        notes += run.result()
                    except (VSMaskError, OSError) as error:
                        failures[file] = str(error) if str(file) in str(error) else f"{file}: {error}"
            finally:
                self.stopped.set()
                for line in [*notes, *failures.values()]:
                    log.warning("%s", line)
        return list(failures)


def write_protected(source: Path, target: Path, profile: Profile, seed: int | None = None) -> list[str]:
    """`protect` for one file, whatever the profile's check said. Returns its notes, and logs none."""
    return _Job(Cast.of(profile), seed, (), {file_identity(source)}, overwrite=True).run(source, target)


def protect(
    source: str | Path,
    target: str | Path,
    profile: ProfileSource | Iterable[ProfileSource],
    *,
    skip: Iterable[Range] = (),
    seed: int | None = None,
    overwrite: bool = False,
    allow_failed: bool = False,
    progress: bool = True,
) -> list[Path]:
    """Protect a file, or every recording in a folder, and return the files written.

    With several profiles, each turn gets its speaker's. `skip` gives ranges of one file, as (start, end) in
    seconds, that hold no voice and stay as they are.

    The target's extension names its format. What that format could not keep is logged as a warning. In a
    folder, bad files are logged once the others are done, and then raise one `VSMaskError`.
    """
    source, target, ranges = Path(source), Path(target), checked_ranges(skip)
    cast = Cast.of(profile)
    cast.vet(allow_failed)
    is_folder = source.is_dir()
    if is_folder and ranges:
        raise VSMaskError(
            f"--skip names times in one file, and {source} is a folder. Protect each file alone."
        )
    plan = (
        plan_folder(source, target)
        if is_folder
        else {source: target / source.name if target.is_dir() else target}
    )
    for folder in {output.parent for output in plan.values()}:
        sweep(folder)
    job = _Job(cast, seed, ranges, set(map(file_identity, plan)), overwrite)
    if not is_folder:
        for note in job.run(source, plan[source], progress):
            log.warning("%s", note)
    elif failed := job.run_all(plan, progress):
        names = ", ".join(str(file.relative_to(source)) for file in failed)
        raise VSMaskError(f"{len(failed)} of {len(plan)} files were not protected: {names}.")
    return list(plan.values())
