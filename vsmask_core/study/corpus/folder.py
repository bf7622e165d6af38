"""The user's own corpus: a folder of `speaker/clip` files."""

from pathlib import Path

from vsmask_core.media.audio import is_audio
from vsmask_core.study.corpus.clips import UNKNOWN_SEX, Clip, Corpus
from vsmask_core.study.corpus.files import corpus_files
from vsmask_core.study.corpus.speaker_table import read_sexes
from vsmask_core.study.corpus.split import split


def speaker_folders(root: Path) -> Corpus:
    """Each sub-folder is a speaker, with recordings at any depth.

    `speakers.csv` may give their sexes, and a `.txt` beside a recording its words.
    """
    files = [path.relative_to(root) for path in corpus_files(root)]
    recordings = [path for path in files if len(path.parts) > 1 and is_audio(path)]
    table = next((root / path for path in files if str(path).lower() == "speakers.csv"), None)
    sexes = read_sexes(table, {path.parts[0] for path in recordings}) if table and recordings else {}
    clips = []
    for path in recordings:
        speaker, clip_id = path.parts[0], "-".join(path.with_suffix("").parts)
        transcript = (root / path).with_suffix(".txt")
        text = " ".join(transcript.read_text("utf-8-sig", "replace").split()) if transcript.is_file() else ""
        clips.append(Clip(clip_id, speaker, sexes.get(speaker, UNKNOWN_SEX), "", root / path, text))
    return split("folder", clips)
