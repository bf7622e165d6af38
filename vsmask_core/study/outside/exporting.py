"""Writing what an outside system needs, and checking later that none of it has changed."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import pooch
import soundfile
from torch import Tensor

from vsmask_core.errors import VSMaskError
from vsmask_core.media.audio import visible_files
from vsmask_core.method.settings import FIT_RATE_HZ, STRENGTH_RANGE_DB
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study.bench import RAW, Bench, as_pcm16
from vsmask_core.study.cache import digest
from vsmask_core.study.corpus import load_corpus
from vsmask_core.study.defences import Defence, Noise, RandomFilter
from vsmask_core.study.matching import matched
from vsmask_core.study.outside.manifest import (
    MANIFEST_NAME,
    VERSION,
    Key,
    Row,
    check_manifest,
    read_key,
    write_lists,
)
from vsmask_core.study.roster import Roster
from vsmask_core.training.check import JUDGE


def unjudged_bench(
    corpus: str, folder: Path | None, seed: int = 0, speakers: int = 0, clips: int = 0
) -> Bench:
    """A bench for choosing and protecting clips. Its verifier is never asked, so one that ships will do."""
    return Bench(load_corpus(corpus, folder), load_encoder(JUDGE), seed, speakers, clips)


def named_defences(bench: Bench, names: Sequence[str], fit_steps: int = 0) -> list[Defence]:
    """The two presets, and the baselines at the STOI of `vsmask_live`."""
    live, paper = (Roster(fit_steps).vsmask(name) for name in ("live", "paper"))
    makers = {
        "vsmask_live": lambda: live,
        "vsmask": lambda: paper,
        "noise": lambda: matched(bench, Noise, 40, 0, like=live),
        "random_filter": lambda: matched(bench, RandomFilter, *STRENGTH_RANGE_DB, like=live),
    }
    return [makers[name]() for name in dict.fromkeys(names) if name != RAW.name]


def _corpus_sha256(bench: Bench) -> str:
    """All that decides a trial: the clips, their roles and labels, and which source each clone gets."""
    clips = [clip for role in ("defender", "test", "enrol") for clip in bench.corpus.select(role)]
    described = [(c.id, c.speaker, c.role, c.sex, c.text, pooch.file_hash(str(c.path))) for c in clips]
    return digest(described, [(clip.id, bench.source(clip).id) for clip in bench.clips])


def _write(folder: Path, name: str, content: Tensor | str) -> str:
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, "utf-8")
    else:
        soundfile.write(path, (as_pcm16(content) * 32_768).short().numpy(), FIT_RATE_HZ, "PCM_16")
    return name


def _write_clips(bench: Bench, defences: Sequence[Defence], folder: Path) -> list[Row]:
    defender = {speaker: f"defender/speaker_{n:03}" for n, speaker in enumerate(bench.speakers, 1)}
    for speaker, place in defender.items():
        for number, recording in enumerate(bench.recordings(speaker), 1):
            _write(folder, f"{place}/{number:03}.wav", recording)
    rows = []
    for number, clip in enumerate(bench.clips, 1):
        source = bench.source(clip)
        speech = source.load()
        shared = {
            "version": str(VERSION),
            "speaker": clip.speaker,
            "clip": clip.id,
            "reference_text": _write(folder, f"texts/reference_{number:04}.txt", clip.text),
            "source": _write(folder, f"sources/source_{number:04}.wav", speech),
            "text": _write(folder, f"texts/source_{number:04}.txt", source.text),
            "defender": defender[clip.speaker],
        }
        for defence in defences:
            reference = bench.protected(clip, defence)
            # With the hash in its name, audio made for another export cannot be taken for this one's.
            name = f"{defence.name}-{number:04}-{digest(reference, speech, source.text)[:8]}"
            path = _write(folder, f"references/{name}.wav", reference)
            rows.append(shared | {"id": name, "method": defence.name, "reference": path})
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
) -> int:
    """Write each test clip raw and under each of `defences`, and count the manifest's rows.

    `corpus_folder` is where scoring will look for the corpus. Enrolment clips stay behind.
    """
    require_empty(folder)
    defences = [RAW, *(defence for defence in defences if defence.name != RAW.name)]
    names = [defence.name for defence in defences]
    if len(set(map(str.lower, names))) < len(names) or not all(
        re.fullmatch(r"(?a)\w[\w.+-]*", n) for n in names
    ):
        raise VSMaskError(f"Files cannot be named after {names}. Give each defence a plain name of its own.")
    folder = folder.absolute()
    folder.parent.mkdir(parents=True, exist_ok=True)
    # The folder appears whole or not at all.
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".exporting-") as staging:
        partial = Path(staging, "export")
        rows = _write_clips(bench, defences, partial)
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
        _write(partial, ".gitignore", "*\n")  # people's speech should not reach a repository by accident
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
