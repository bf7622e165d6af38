"""Scoring outside audio on the bench, by playing it back as if it were one of our defences or cloners."""

import re
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from pathlib import Path

import pandas as pd
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.cloners.base import Cloner
from vsmask_core.cloners.registry import CLONERS
from vsmask_core.errors import VSMaskError
from vsmask_core.media.audio import read_speech
from vsmask_core.study.bench import RAW, Bench
from vsmask_core.study.cache import digest
from vsmask_core.study.corpus import Clip
from vsmask_core.study.defences import Defence
from vsmask_core.study.outside.exporting import open_export
from vsmask_core.study.outside.manifest import Key
from vsmask_core.study.outside.returns import find_returns, in_step, read_return
from vsmask_core.study.report.outside import PREFIX
from vsmask_core.study.results import read_record
from vsmask_core.study.run import Run

METHODS = (
    "raw",
    "noise",
    "random_filter",
    "static_filter",
    "periodic",
    "online_pgd",
    "offline_pgd",
    "vsmask",
)
#: Labels of our own, and words that a CSV reader takes for a value.
RESERVED = ("none", "ensemble", "true", "false", "na", "nan", "null", "inf", "infinity")

#: Audio (samples,) for some of the test clips.
Takes = Mapping[Clip, Tensor]
Tables = tuple[list[pd.DataFrame], list[pd.DataFrame]]


class RecordedDefence(Defence):
    def __init__(
        self, bench: Bench, takes: Takes, name: str, trained_on: str, surrogates: Sequence[str]
    ) -> None:
        self.name, self.trained_on, self.surrogates = name, trained_on, tuple(surrogates)
        takes_by_input = {digest(clip.load(), bench.seed_for(clip.id)): take for clip, take in takes.items()}
        # Held by a method, because the bench takes the repr of a defence's attributes for every clip.
        self._take = takes_by_input.__getitem__

    def protect(self, clip: Tensor, seed: int) -> Tensor:
        return self._take(digest(clip, seed))


class RecordedCloner(Cloner):
    def __init__(
        self, bench: Bench, takes: Takes, defence: Defence, name: str, surrogates: Sequence[str]
    ) -> None:
        self.name, self.surrogates = name, tuple(surrogates)
        self.takes = {
            digest(bench.protected(clip, defence), bench.source(clip).load()): take
            for clip, take in takes.items()
        }

    def clone(self, reference: Tensor, source: Tensor, text: str) -> Tensor:
        return self.takes[digest(reference, source)]


def check_name(name: str) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name) or len(name) > 40:
        raise VSMaskError(
            f"{name!r} cannot name a system. Use up to 40 lower-case letters, digits and inner underscores, "
            "starting with a letter, as in f5_tts."
        )
    # Our sweeps and ablations take a suffix.
    if name in RESERVED or any(f"{name}_".startswith(f"{ours}_") for ours in (*METHODS, *CLONERS)):
        raise VSMaskError(f"{name} is reserved, or reads as a built-in method or cloner. Try my_{name}.")


def _only(bench: Bench, clips: Collection[Clip]) -> Bench:
    part = copy(bench)
    part.clips = [clip for clip in bench.clips if clip in clips]
    part.speakers = list(dict.fromkeys(clip.speaker for clip in part.clips))
    return part


def _of_clones(
    bench: Bench, export: Path, key: Key, clones: Mapping[str, Takes], name: str, surrogates: Sequence[str]
) -> Tables:
    trials, quality, clips = [], [], {clip.id: clip for clip in bench.clips}
    for method, takes in clones.items():
        defence: Defence = RAW
        if method != RAW.name:
            rows = [row for row in key["rows"] if row["method"] == method]
            references = {clips[row["clip"]]: read_speech(export / row["reference"]) for row in rows}
            defence = RecordedDefence(bench, references, method, **key["methods"][method])
        quality.append(bench.quality(defence))
        if takes:
            cloner = RecordedCloner(bench, takes, defence, name, surrogates)
            trials.append(_only(bench, takes).trials(cloner, defence))
    return trials, quality


def _of_protection(
    bench: Bench, takes: Takes, cloners: Sequence[Cloner], name: str, surrogates: Sequence[str]
) -> Tables:
    defence, part = RecordedDefence(bench, takes, name, "unknown", surrogates), _only(bench, takes)
    trials = [rows for c in cloners for rows in (bench.trials(c), part.trials(c, defence))]
    quality = [bench.quality(RAW)]
    if timely := {
        clip: F.pad(take, (0, len(raw) - len(take)))
        for clip, take in takes.items()
        if in_step(raw := clip.load(), take)
    }:
        quality.append(_only(bench, timely).quality(RecordedDefence(bench, timely, name, "unknown", ())))
    return trials, quality


def score(
    export: Path,
    folder: Path,
    name: str,
    out: Path | None = None,
    *,
    cloners: Sequence[Cloner] = (),
    verifier: str = "",
    corpus_folder: Path | None = None,
    white_box: bool = False,
    overwrite: bool = False,
) -> Run:
    """Add the system `name` to the run in `out`, as the experiment `outside_<name>`.

    `folder` holds its clones of the export's rows or, given `cloners` to attack it with, its protected
    versions of the raw rows. `white_box` declares that the system had the verifier in its loss.
    """
    check_name(name)
    has_results = out and (out / "results" / "record.json").exists()
    if out and has_results and not overwrite and read_record(out).get(PREFIX + name, {}).get("tables"):
        raise VSMaskError(f"{out} already holds {name}. Choose another name, or pass --overwrite.")
    key = open_export(export, corpus_folder)
    rows = [row for row in key["rows"] if not cloners or row["method"] == RAW.name]
    files, strays = find_returns(folder, [row["id"] for row in rows])
    if any(path.resolve().is_relative_to((export / "references").resolve()) for path in files.values()):
        raise VSMaskError(f"{folder} holds the export's own references. Give the outside system's folder.")
    statuses, audio = zip(*(read_return(files.get(row["id"])) for row in rows), strict=True)
    if all(take is None for take in audio):
        raise VSMaskError(f"Every clip in {folder} is unreadable, silent or too short. Make them again.")

    run = Run(PREFIX + name, str(out or ""), key["seed"])
    bench = run.bench(key["corpus"], key["corpus_folder"], verifier, key["speakers"], key["clips"])
    clips, surrogates = {clip.id: clip for clip in bench.clips}, [bench.verifier.name] * white_box
    takes: dict[str, dict[Clip, Tensor]] = {row["method"]: {} for row in rows}
    for row, take in zip(rows, audio, strict=True):
        if take is not None:
            takes[row["method"]][clips[row["clip"]]] = take
    listed = pd.DataFrame(rows)[["id", "speaker", "clip", "method"]].assign(status=statuses)
    if cloners:
        trials, quality = _of_protection(bench, takes[RAW.name], cloners, name, surrogates)
        listed["method"] = name
    else:
        trials, quality = _of_clones(bench, export, key, takes, name, surrogates)
    run.record(
        system=name,
        kind="defence" if cloners else "cloner",
        fit_steps=0 if cloners else key["fit_steps"],
        export_sha256=digest(key["files"]),
        audio_sha256=digest(audio),
        unmatched_files=len(strays),
    )
    run.save_table("outside_clips", listed)
    run.save_table("quality", pd.concat(quality))
    run.save_table("trials", pd.concat(trials))
    return run
