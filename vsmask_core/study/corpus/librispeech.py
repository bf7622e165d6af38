"""LibriSpeech, in the fixed split that the published results use."""

import csv
from collections import defaultdict
from pathlib import Path

from vsmask_core.errors import VSMaskError
from vsmask_core.study.corpus.clips import Clip, Corpus
from vsmask_core.study.corpus.files import corpus_files

SPLIT_PATH = Path(__file__).parent.parent / "librispeech_split.csv"
#: Most of the clones that pass with no attack are of these two.
HARD_VOICES = ("5142", "8463")


def librispeech(root: Path) -> Corpus:
    """The split's clips, found at any depth. A role is served only if all of its clips are there."""
    files = corpus_files(root)
    # Where both exist, the lossless copy comes later and wins.
    paths = {path.stem: path for suffix in (".opus", ".flac") for path in files if path.suffix == suffix}
    texts = _transcripts(files)
    clips, seen = [], set()
    missing_subsets = defaultdict(list)
    with SPLIT_PATH.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            clip = row["clip"]
            speaker = clip.partition("-")[0]
            if row["role"] == "attacker":
                seen.add(speaker)
            if clip in paths:
                clips.append(Clip(clip, speaker, row["sex"], row["role"], paths[clip], texts.get(clip, "")))
            else:
                missing_subsets[row["role"]].append(row["subset"])
    if not clips:
        raise VSMaskError(
            f"{root} holds none of the LibriSpeech clips in use. {_remedy(['test-clean'], root)}"
        )
    incomplete_roles = {
        role: f"{root} lacks {len(subsets)} of LibriSpeech's {role} clips. {_remedy(subsets, root)}"
        for role, subsets in missing_subsets.items()
    }
    return Corpus("librispeech", tuple(clips), incomplete_roles, frozenset(seen), HARD_VOICES)


def _transcripts(files: list[Path]) -> dict[str, str]:
    texts = {}
    for path in files:
        if path.name.endswith(".trans.txt"):
            for line in path.read_text(encoding="utf-8").splitlines():
                clip, _, text = line.partition(" ")
                texts[clip] = text
    return texts


def _remedy(subsets: list[str], root: Path) -> str:
    archives = " ".join(sorted(set(subsets)))
    return f"Please download {archives} from openslr.org, and unpack into {root}."
