"""Scoring outside audio on the bench, by playing it back as if it were one of our defences or cloners."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.cloners.base import Cloner
from vsmask_core.errors import VSMaskError
from vsmask_core.media.audio import read_speech
from vsmask_core.study.attacks.base import Attack
from vsmask_core.study.attacks.damage import attacked_quality
from vsmask_core.study.bench import NO_ATTACK, RAW, Bench
from vsmask_core.study.cache import digest
from vsmask_core.study.corpus import Clip
from vsmask_core.study.defences import Defence
from vsmask_core.study.experiments.outside import EXPERIMENT, OutsideFacts
from vsmask_core.study.measures.transcription import WHISPER, Transcriber
from vsmask_core.study.outside.exchange import find_returns, in_step, read_return
from vsmask_core.study.outside.exporting import open_export
from vsmask_core.study.outside.manifest import Key
from vsmask_core.study.plugins import check_name
from vsmask_core.study.running.results import RECORD, locked, read_record
from vsmask_core.study.running.run import Run, public_name

#: Audio (samples,) for some of the test clips.
Takes = Mapping[Clip, Tensor]
Tables = dict[str, list[pd.DataFrame]]


class RecordedDefence(Defence):
    def __init__(
        self, bench: Bench, takes: Takes, name: str, trained_on: str, surrogates: Sequence[str]
    ) -> None:
        self.name, self.trained_on, self.surrogates = name, trained_on, tuple(surrogates)
        self.takes = {digest(clip.load(), bench.seed_for(clip.id)): take for clip, take in takes.items()}

    def declared(self) -> dict[str, Any]:
        return {"name": self.name}  # its takes never change, and are too many to hash for every clip

    def protect(self, clip: Tensor, seed: int) -> Tensor:
        return self.takes[digest(clip, seed)]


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


class RecordedAttack(Attack):
    """The name of an attack that the recorded references have been through already."""

    def __init__(self, name: str) -> None:
        self.name = name


def _of_clones(
    bench: Bench,
    export: Path,
    key: Key,
    clones: Mapping[tuple[str, str], Takes],
    make_cloner: Callable[[Takes, Defence], Cloner],
    transcriber: Transcriber | None,
) -> Tables:
    tables, clips = defaultdict(list), {clip.id: clip for clip in bench.clips}
    for (method, attack_name), takes in clones.items():
        defence: Defence = RAW
        attack, is_plain = RecordedAttack(attack_name), attack_name == NO_ATTACK.name
        if method != RAW.name or not is_plain:
            rows = [row for row in key["rows"] if (row["method"], row["attack"]) == (method, attack_name)]
            references = {clips[row["clip"]]: read_speech(export / row["reference"]) for row in rows}
            defence = RecordedDefence(bench, references, method, **key["methods"][method])
        if is_plain:
            tables["quality"].append(bench.quality(defence))
        else:
            tables["attack_quality"].append(attacked_quality(bench, defence, attack))
        if takes:
            cloner, part = make_cloner(takes, defence), bench.with_clips(takes)
            tables["trials"].append(part.trials(cloner, defence, attack))
            if transcriber and is_plain:
                tables["words"].append(transcriber.rows(part, cloner, defence))
    return tables


def _of_protection(
    bench: Bench, takes: Takes, cloners: Sequence[Cloner], name: str, surrogates: Sequence[str]
) -> Tables:
    defence, part = RecordedDefence(bench, takes, name, "unknown", surrogates), bench.with_clips(takes)
    trials = [rows for c in cloners for rows in (bench.trials(c), part.trials(c, defence))]
    quality = [bench.quality(RAW)]
    if timely := {
        clip: F.pad(take, (0, len(raw) - len(take)))
        for clip, take in takes.items()
        if in_step(raw := clip.load(), take)
    }:
        quality.append(bench.with_clips(timely).quality(RecordedDefence(bench, timely, name, "unknown", ())))
    return {"trials": trials, "quality": quality}


def _require_new(out: Path, name: str) -> None:
    if (out / RECORD).exists() and read_record(out).get(EXPERIMENT.name + name, {}).get("tables"):
        raise VSMaskError(f"{out} already holds {name}. Choose another name, or pass --overwrite.")


def score(
    export: Path,
    folder: Path,
    name: str,
    out: Path | None = None,
    *,
    cloners: Sequence[Cloner] = (),
    verifier: str = "",
    whisper: str = WHISPER,
    corpus_folder: Path | None = None,
    white_box: bool = False,
    overwrite: bool = False,
) -> Run:
    """Add the system `name` to the run in `out`, as the experiment `outside_<name>`.

    `folder` holds its clones of the export's rows or, given `cloners` to attack it with, its protected
    versions of the raw rows. `white_box` declares that the system had the verifier in its loss. `whisper`
    counts the word errors of clones, unless it is empty.
    """
    check_name(name)
    if out and not overwrite:
        _require_new(out, name)
    key = open_export(export, corpus_folder)
    rows = [
        row
        for row in key["rows"]
        if not cloners or (row["method"], row["attack"]) == (RAW.name, NO_ATTACK.name)
    ]
    files, strays = find_returns(folder, [row["id"] for row in rows])
    if any(path.resolve().is_relative_to((export / "references").resolve()) for path in files.values()):
        raise VSMaskError(f"{folder} holds the export's own references. Give the outside system's folder.")
    statuses, audio = zip(*(read_return(files.get(row["id"])) for row in rows), strict=True)
    if all(take is None for take in audio):
        raise VSMaskError(f"Every clip in {folder} is unreadable, silent or too short. Make them again.")

    run = Run(EXPERIMENT.name + name, str(out or ""), key["seed"])
    bench = run.bench(key["corpus"], key["corpus_folder"], verifier, key["speakers"], key["clips"])
    clips, surrogates = {clip.id: clip for clip in bench.clips}, [bench.verifier.name] * white_box
    takes: dict[tuple[str, str], dict[Clip, Tensor]] = {(row["method"], row["attack"]): {} for row in rows}
    for row, take in zip(rows, audio, strict=True):
        if take is not None:
            takes[row["method"], row["attack"]][clips[row["clip"]]] = take
    listed = pd.DataFrame(rows)[["id", "speaker", "clip", "method", "attack"]].assign(status=statuses)
    if cloners:
        tables = _of_protection(bench, takes[RAW.name, NO_ATTACK.name], cloners, name, surrogates)
        listed["method"] = name
    else:
        transcriber = Transcriber(whisper) if whisper and bench.has_texts else None
        recorded = partial(RecordedCloner, bench, name=name, surrogates=surrogates)
        tables = _of_clones(bench, export, key, takes, recorded, transcriber)
    facts = OutsideFacts(
        system=name,
        kind="defence" if cloners else "cloner",
        fit_steps=0 if cloners else key["fit_steps"],
        export_sha256=digest(key["files"]),
        audio_sha256=digest(audio),
        unmatched_files=len(strays),
        whisper=public_name(whisper) if "words" in tables else "",
    )
    with locked(run.folder):
        if not overwrite:
            _require_new(run.folder, name)  # another command may have taken the name meanwhile
        run.save(facts, outside_clips=listed, **{table: pd.concat(parts) for table, parts in tables.items()})
    return run
