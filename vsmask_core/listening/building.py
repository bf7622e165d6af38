"""Making a study's stimuli from the bench."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, cycle, zip_longest
from pathlib import Path

import torch
from torch import Tensor

from vsmask_core.cloners.base import Cloner
from vsmask_core.errors import VSMaskError
from vsmask_core.listening.design import DIFFERENT, SAME, Item, Study
from vsmask_core.listening.stimuli import as_wav, save_study, sound_name
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.study.bench import Bench
from vsmask_core.study.corpus import Clip
from vsmask_core.study.defences import Defence, Noise, Raw

LONGEST_S = 4.0
FADE_S = 0.02
LEVEL_DBFS = -26.0
PRACTICE_SNR_DB, CHECK_SNR_DB = 15.0, 0.0

#: Takes clips that will be compared, and gives the names of their sounds.
Keep = Callable[..., tuple[str, ...]]


def matched(clips: Sequence[Tensor]) -> list[Tensor]:
    """Cut to one length, with fades, and set to one level: either would tell the versions apart."""
    length = min(round(LONGEST_S * FIT_RATE_HZ), *(len(clip) for clip in clips))
    ramp = (torch.arange(length) / (FADE_S * FIT_RATE_HZ)).clamp(max=1)
    cut = torch.stack([clip[:length] for clip in clips]) * ramp * ramp.flip(0)
    level = cut * 10 ** (LEVEL_DBFS / 20) / cut.square().mean(1, keepdim=True).sqrt().clamp(min=1e-6)
    return list(level / level.abs().max().clamp(min=1))


def _other_speaker(bench: Bench, speaker: str, turn: int) -> Clip:
    """A clip of someone else, of the same sex where there is one."""
    others = [s for s in bench.sexes if s != speaker]
    others = [s for s in others if bench.sexes[s] == bench.sexes[speaker]] or others
    clips = bench.corpus.select("test", others[turn % len(others)])
    return clips[turn % len(clips)]


def _tests(
    bench: Bench, clip: Clip, turn: int, cloner: Cloner, defences: Sequence[Defence], keep: Keep
) -> Iterator[Item]:
    def item(task: str, condition: str, *sounds: str) -> Item:
        return Item(task, "test", condition, sounds, clip.speaker, clip.id)

    raw, *protected = keep(*(bench.protected(clip, defence) for defence in (Raw(), *defences)))
    yield item("rating", "raw", raw, raw)
    for defence, version in zip(defences, protected, strict=True):
        if version == raw:
            raise VSMaskError(
                f"{defence.name} leaves {clip.id} unchanged, so ABX has no answer. Leave it out."
            )
        yield item("rating", defence.name, raw, version)
        yield item("abx", defence.name, raw, version, raw)
        yield item("abx", defence.name, raw, version, version)

    # The victim's own voice comes from a recording that the cloner never heard.
    enrolled = bench.corpus.select("enrol", clip.speaker)
    voices = {"same_speaker": clip.load(), "other_speaker": _other_speaker(bench, clip.speaker, turn).load()}
    voices |= {f"clone_of_{d.name}": bench.clone(clip, cloner, d) for d in (Raw(), *defences)}
    own, *candidates = keep(enrolled[turn % len(enrolled)].load(), *voices.values())
    for condition, candidate in zip(voices, candidates, strict=True):
        yield item("identity", condition, own, candidate)


def _practice_and_checks(bench: Bench, keep: Keep) -> Iterator[Item]:
    """They use the defender's clips, so that no sentence of the tests is rehearsed."""
    spare = cycle(chain(*zip(*(bench.corpus.select("defender", s) for s in bench.speakers), strict=False)))

    def with_noise(snr_db: float) -> tuple[str, ...]:
        clip = next(spare)
        return keep(clip.load(), Noise(snr_db).protect(clip.load(), bench.seed_for(clip.id, "listening")))

    raw, noisy = with_noise(PRACTICE_SNR_DB)
    yield Item("rating", "practice", "noise", (raw, noisy), expected=("1", "2", "3"))
    yield Item("abx", "practice", "noise", (raw, noisy, noisy))
    own = next(spare)
    pair = keep(own.load(), _other_speaker(bench, own.speaker, -1).load())
    yield Item("identity", "practice", "other_speaker", pair, expected=DIFFERENT)

    raw, noisy = with_noise(CHECK_SNR_DB)
    yield Item("rating", "check", "loud_noise", (raw, noisy), expected=("1", "2"))
    yield Item("rating", "check", "same_recording", (raw, raw), expected=("4", "5"))
    for x in (0, 1):
        pair = with_noise(CHECK_SNR_DB)
        yield Item("abx", "check", "loud_noise", (*pair, pair[x]))
        yield Item("identity", "check", "same_recording", (pair[0], pair[0]), expected=SAME)


def build_study(
    folder: Path, bench: Bench, cloner: Cloner, defences: Sequence[Defence], sentences: int = 6
) -> Study:
    """Write a stimulus set on up to `sentences` of the bench's clips, taking its speakers in turn."""
    if sentences < 1:
        raise VSMaskError("A listening study needs one sentence or more.")
    if len({defence.name for defence in defences}) < len(defences):
        raise VSMaskError("Two defences have the same name, so their answers would mix. Rename one.")
    wavs: dict[str, bytes] = {}

    def keep(*clips: Tensor) -> tuple[str, ...]:
        files = [as_wav((clip * 32_767).round().short().numpy(), FIT_RATE_HZ) for clip in matched(clips)]
        wavs.update((sound_name(file), file) for file in files)
        return tuple(map(sound_name, files))

    by_speaker = ([clip for clip in bench.clips if clip.speaker == speaker] for speaker in bench.speakers)
    chosen = [clip for clip in chain(*zip_longest(*by_speaker)) if clip][:sentences]
    items = list(_practice_and_checks(bench, keep))
    for turn, clip in enumerate(chosen):
        items += _tests(bench, clip, turn, cloner, defences, keep)
    study = Study(tuple(items), volume_sound=items[0].sounds[0], seed=bench.seed)
    save_study(folder, study, wavs)
    return study
