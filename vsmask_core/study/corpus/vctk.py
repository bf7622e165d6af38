"""VCTK 0.80 (`wav48/p225/p225_001.wav`) and 0.92 (`wav48_silence_trimmed/p225/p225_001_mic1.flac`)."""

import re
from dataclasses import replace
from pathlib import Path

from vsmask_core.errors import VSMaskError
from vsmask_core.study.corpus.clips import UNKNOWN_SEX, Clip, Corpus
from vsmask_core.study.corpus.files import corpus_files
from vsmask_core.study.corpus.split import split

CLIP_NAME = re.compile(r"(?P<id>(?P<speaker>[ps]\d+)_\d+)(_mic1)?\.(wav|flac)")


def vctk(root: Path) -> Corpus:
    """Either release, found at any depth. Of 0.92's two microphones, the first is used."""
    files = corpus_files(root)
    text_files = {path.stem: path for path in files if path.suffix == ".txt"}
    sexes = _sexes(text_files["speaker-info"]) if "speaker-info" in text_files else {}
    clips = [
        Clip(name["id"], name["speaker"], sexes.get(name["speaker"], UNKNOWN_SEX), "", path, "")
        for path in files
        if (name := CLIP_NAME.fullmatch(path.name))
    ]
    if not clips:
        raise VSMaskError(
            f"{root} holds no VCTK clips, such as p225_001.wav or p225_001_mic1.flac. "
            "Give the unpacked corpus's folder, or no folder to download it."
        )
    # Transcripts come last, so that only those of the chosen clips are read: there are 44,000.
    chosen = split("vctk", clips).clips
    return Corpus("vctk", tuple(_with_text(clip, text_files.get(clip.id)) for clip in chosen))


def _with_text(clip: Clip, transcript: Path | None) -> Clip:
    return replace(clip, text=transcript.read_text(encoding="utf-8").strip()) if transcript else clip


def _sexes(speaker_info: Path) -> dict[str, str]:
    """Rows begin with the speaker, age and sex. Release 0.80 writes `225` for `p225`."""
    rows = re.findall(
        r"^([ps]?)(\d+)\s+\d+\s+([FM])\b", speaker_info.read_text(encoding="utf-8"), re.MULTILINE
    )
    return {(prefix or "p") + number: sex for prefix, number, sex in rows}
