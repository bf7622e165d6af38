"""Fit a few settings to one speaker, and write one page on which to compare them by ear."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor
from torchaudio.functional import resample

from vsmask_core.app.fit import fit
from vsmask_core.app.pages import sounds, write_page
from vsmask_core.errors import VSMaskError
from vsmask_core.media.audio import find_audio, to_mono
from vsmask_core.media.decoding import open_recording
from vsmask_core.media.sampling import PIECE_S, holds_speech
from vsmask_core.method.protector import Protector
from vsmask_core.method.settings import FIT_RATE_HZ, preset
from vsmask_core.storage import file_identity, new_file
from vsmask_core.training.check import Check

#: Each candidate's price on audible damage, as a multiple of the default's.
QUALITY_FACTORS = {"stronger": 0.5, "default": 1, "cleaner": 2.5}
PAGE_NAME = "preview.html"
# The filter also colours what lies above the 8 kHz that the fit hears.
LISTENING_RATE_HZ = 48_000
EXCERPT_PIECES = 3


@dataclass(frozen=True)
class Candidate:
    name: str
    quality_weight: float
    path: Path
    check: Check


def _spoken(paths: Sequence[Path]) -> Iterator[Tensor]:
    for path in paths:
        with open_recording(path) as recording:
            for chunk in recording.read(LISTENING_RATE_HZ, PIECE_S * LISTENING_RATE_HZ):
                piece = torch.from_numpy(to_mono(chunk))
                if holds_speech(resample(piece, LISTENING_RATE_HZ, FIT_RATE_HZ)):
                    yield piece


def preview(
    audio: Sequence[Path],
    folder: Path,
    *,
    steps: int | None = None,
    seed: int | None = None,
    overwrite: bool = False,
) -> list[Candidate]:
    """Write a profile for each candidate, and the page, into `folder`. If one fails, none is written."""
    paths = find_audio(audio)
    inputs, targets = (
        set(map(file_identity, paths)),
        {name: folder / f"{name}.vsmask" for name in QUALITY_FACTORS},
    )
    with ExitStack() as stack:
        page, *files = (
            stack.enter_context(new_file(target, inputs, overwrite, private=True))
            for target in (folder / PAGE_NAME, *targets.values())
        )
        if not (excerpt := list(islice(_spoken(paths), EXCERPT_PIECES))):
            raise VSMaskError("The recordings hold no speech. Give a minute of one speaker.")
        clips, candidates = {"original": torch.cat(excerpt)}, []
        for (name, factor), file in zip(QUALITY_FACTORS.items(), files, strict=True):
            quality_weight = float(f"{factor * preset().quality_weight:.3g}")
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Check: ")  # the page gives every verdict
                # A further round would lower the weight, and make one candidate like another.
                profile = fit(paths, quality_weight=quality_weight, rounds=1, steps=steps, seed=seed)
            profile.save(file)
            protector = Protector(profile, LISTENING_RATE_HZ, seed=seed, allow_failed=True)
            clips[name] = torch.from_numpy(protector.feed(clips["original"].numpy()))
            candidates.append(
                Candidate(name, quality_weight, targets[name], Check(**profile.record["check"]))
            )
        write_page(page, "preview.html", candidates=candidates, sounds=sounds(clips, LISTENING_RATE_HZ))
    return candidates
