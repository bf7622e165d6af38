"""Writing what an outside system needs, and checking later that none of it has changed."""

import re
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path

import pooch

from vsmask_core.errors import VSMaskError
from vsmask_core.media.audio import visible_files
from vsmask_core.method.settings import STRENGTH_RANGE_DB
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.storage import claimed
from vsmask_core.study.attacks.base import Attack
from vsmask_core.study.bench import NO_ATTACK, RAW, Bench
from vsmask_core.study.cache import digest
from vsmask_core.study.corpus import load_corpus
from vsmask_core.study.defences import Defence, Noise, RandomFilter
from vsmask_core.study.defences.matching import matched
from vsmask_core.study.defences.roster import Roster
from vsmask_core.study.outside.exchange import write_input
from vsmask_core.study.outside.manifest import (
    MANIFEST_NAME,
    VERSION,
    Key,
    Row,
    check_manifest,
    read_key,
    write_lists,
)
from vsmask_core.study.plugins import Plugins
from vsmask_core.training.check import JUDGE


def unjudged_bench(
    corpus: str, folder: Path | None, seed: int = 0, speakers: int = 0, clips: int = 0
) -> Bench:
    """A bench for choosing and protecting clips. Its verifier is never asked, so one that ships will do."""
    return Bench(load_corpus(corpus, folder), load_encoder(JUDGE), seed, speakers, clips)


def named_defences(bench: Bench, names: Sequence[str], plugins: Plugins, fit_steps: int = 0) -> list[Defence]:
    """The presets and baselines that are named, and all of the plugins', at the STOI of the default."""
    live, paper = (Roster(fit_steps).vsmask(name) for name in ("live", "paper"))
    makers: dict[str, Callable[[], Defence]] = {
        RAW.name: lambda: RAW,
        live.name: lambda: live,
        paper.name: lambda: paper,
        Noise.name: lambda: matched(bench, Noise, *Noise.strength_range, like=live),
        RandomFilter.name: lambda: matched(bench, RandomFilter, *STRENGTH_RANGE_DB, like=live),
    }
    if unknown := [name for name in names if name not in makers and name not in plugins.defences]:
        raise VSMaskError(
            f"There is no defence {unknown[0]!r}. Choose from {', '.join(makers)}, or give a plugin."
        )
    return [
        *(makers[name]() for name in dict.fromkeys(names) if name in makers),
        *plugins.defences_like(bench, live),
    ]


def _corpus_sha256(bench: Bench) -> str:
    """All that decides a trial: the clips, their roles and labels, and which source each clone gets."""
    clips = [clip for role in ("defender", "test", "enrol") for clip in bench.corpus.select(role)]
    described = [(c.id, c.speaker, c.role, c.sex, c.text, pooch.file_hash(str(c.path))) for c in clips]
    return digest(described, [(clip.id, bench.source(clip).id) for clip in bench.clips])


def _write_clips(
    bench: Bench, defences: Sequence[Defence], attacks: Sequence[Attack], folder: Path
) -> list[Row]:
    defender = {speaker: f"defender/speaker_{n:03}" for n, speaker in enumerate(bench.speakers, 1)}
    for speaker, place in defender.items():
        for number, recording in enumerate(bench.recordings(speaker), 1):
            write_input(folder, f"{place}/{number:03}.wav", recording)
    rows = []
    for number, clip in enumerate(bench.clips, 1):
        source = bench.source(clip)
        speech = source.load()
        shared = {
            "version": str(VERSION),
            "speaker": clip.speaker,
            "clip": clip.id,
            "reference_text": write_input(folder, f"texts/reference_{number:04}.txt", clip.text),
            "source": write_input(folder, f"sources/source_{number:04}.wav", speech),
            "text": write_input(folder, f"texts/source_{number:04}.txt", source.text),
            "defender": defender[clip.speaker],
        }
        for defence, attack in product(defences, attacks):
            (reference,) = bench.with_clips([clip]).clones(None, defence, attack)
            reference = reference / reference.abs().max().clamp(min=1)  # an attack may exceed full scale
            condition = defence.name if attack is NO_ATTACK else f"{defence.name}-{attack.name}"
            # With the hash in its name, audio made for another export cannot be taken for this one's.
            name = f"{condition}-{number:04}-{digest(reference, speech, source.text)[:8]}"
            path = write_input(folder, f"references/{name}.wav", reference)
            rows.append(
                shared | {"id": name, "method": defence.name, "attack": attack.name, "reference": path}
            )
    return rows


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise VSMaskError(f"{folder} exists and is not an empty folder. Export to a new one.")


def export(
    bench: Bench,
    defences: Sequence[Defence],
    folder: Path,
    corpus_folder: Path | None = None,
    fit_steps: int = 0,
    attacks: Sequence[Attack] = (),
) -> int:
    """Write each test clip raw and under `defences`, before and after `attacks`, and count the rows.

    `corpus_folder` is where scoring will look for the corpus. Enrolment clips stay behind.
    """
    defences = [RAW, *(defence for defence in defences if defence.name != RAW.name)]
    attacks = [NO_ATTACK, *(attack for attack in attacks if attack.name != NO_ATTACK.name)]
    names = [part.name for part in (*defences, *attacks)]
    if len(set(map(str.lower, names))) < len(names) or not all(
        re.fullmatch(r"(?a)\w[\w.+-]*", n) for n in names
    ):
        raise VSMaskError(f"Files cannot be named after {names}. Give each a plain name of its own.")
    # The folder appears whole or not at all, and the claim clears the speech that a killed export left.
    with claimed(folder := folder.resolve()) as partial:
        require_empty(folder)
        rows = _write_clips(bench, defences, attacks, partial)
        key = {
            "corpus": bench.corpus.name,
            "corpus_folder": str(corpus_folder.absolute()) if corpus_folder else "",
            "corpus_sha256": _corpus_sha256(bench),
            "seed": bench.seed,
            "speakers": len(bench.speakers),
            "clips": max(sum(c.speaker == s for c in bench.clips) for s in bench.speakers),
            "fit_steps": fit_steps,
            "methods": {d.name: {"trained_on": d.trained_on, "surrogates": d.surrogates} for d in defences},
            "rows": rows,
            "files": {
                path.relative_to(partial).as_posix(): pooch.file_hash(str(path))
                for path in visible_files(partial)
            },
        }
        write_lists(partial, key)
        write_input(partial, ".gitignore", "*\n")  # people's speech should not reach a repository by accident
        if folder.exists():
            for part in list(partial.iterdir()):
                part.rename(folder / part.name)
        else:
            partial.rename(folder)
    return len(rows)


def open_export(folder: Path, corpus_folder: Path | None = None) -> Key:
    """The export's key, if its files and corpus are unchanged. `corpus_folder` finds a moved corpus."""
    key = read_key(folder)
    check_manifest(folder / MANIFEST_NAME, key["rows"])
    for name, sha256 in key["files"].items():
        if not (folder / name).is_file() or pooch.file_hash(str(folder / name)) != sha256:
            raise VSMaskError(
                f"{folder / name} is missing or has changed since the export. Restore it, and have the "
                "outside system write to a folder of its own."
            )
    key["corpus_folder"] = str(corpus_folder or key["corpus_folder"])
    root = Path(key["corpus_folder"]) if key["corpus_folder"] else None
    if root and not root.is_dir():
        raise VSMaskError(f"The corpus is not at {root}. Give its folder with --folder.")
    bench = unjudged_bench(key["corpus"], root, key["seed"], key["speakers"], key["clips"])
    if _corpus_sha256(bench) != key["corpus_sha256"]:
        raise VSMaskError(
            f"The {key['corpus']} corpus has changed since {folder} was exported. "
            "Give the old one with --folder, or export again."
        )
    return key
