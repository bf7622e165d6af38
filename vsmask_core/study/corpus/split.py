"""Dealing each speaker's clips into the roles `defender`, `test` and `enrol`."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from vsmask_core.errors import VSMaskError
from vsmask_core.media.decoding import open_recording
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.study.corpus.clips import Clip, Corpus

# About what the LibriSpeech split gives each speaker.
BUDGETS_S = {"defender": 150, "test": 70, "enrol": 25}
LEAST_DEFENDER_S = 10
SHORTEST_CLIP_S = 1


def split(name: str, clips: Iterable[Clip]) -> Corpus:
    """Give clips their roles. A speaker's split depends only on the ids and lengths of their own clips."""
    clips = list(clips)
    for clip_id, count in Counter(clip.id for clip in clips).most_common(1):
        if count > 1:
            paths = " and ".join(str(clip.path) for clip in clips if clip.id == clip_id)
            raise VSMaskError(f"{paths} would both be the clip {clip_id!r}. Rename or remove one.")
    by_speaker = defaultdict(list)
    for clip in clips:
        by_speaker[clip.speaker].append(clip)
    if len(by_speaker) < 2:
        raise VSMaskError(
            f"The {name} corpus needs two speakers or more, for impostor trials, and has {len(by_speaker)}. "
            "Give each speaker a folder of clips."
        )
    return Corpus(name, tuple(clip for speaker in sorted(by_speaker) for clip in _deal(by_speaker[speaker])))


def _duration_s(clip: Clip) -> float:
    with open_recording(clip.path) as recording:
        return recording.duration_s or len(clip.load()) / FIT_RATE_HZ


def _deal(clips: list[Clip]) -> list[Clip]:
    """Each clip goes to the role that is furthest from its budget, until all are met or the clips run out."""
    held_s = dict.fromkeys(BUDGETS_S, 0.0)
    dealt = []
    # By hash and not by name, because VCTK's speakers all begin with the same sentences.
    for clip in sorted(clips, key=lambda clip: hashlib.sha256(clip.id.encode()).digest()):
        role = min(held_s, key=lambda role: held_s[role] / BUDGETS_S[role])
        if held_s[role] >= BUDGETS_S[role]:
            break
        if (duration_s := _duration_s(clip)) >= SHORTEST_CLIP_S:
            held_s[role] += duration_s
            dealt.append(replace(clip, role=role))
    if held_s["defender"] < LEAST_DEFENDER_S or not all(held_s.values()):
        raise VSMaskError(
            f"Speaker {clips[0].speaker} has too little speech: {sum(held_s.values()):.0f} s in {len(dealt)} "
            f"usable clip(s). Fitting needs {LEAST_DEFENDER_S} s, and testing and enrolment a clip each. "
            f"Add clips of a few seconds to {clips[0].path.parent}, or remove that speaker."
        )
    return sorted(dealt, key=lambda clip: clip.id)
