"""Distill-MOS: Microsoft's small network that guesses how natural listeners find a clip. It is in no loss."""

import io
from contextlib import redirect_stdout
from functools import cache, partial
from importlib.metadata import version

import pandas as pd
import torch
from torch import Tensor, nn

from vsmask_core.seeding import generator, initialised
from vsmask_core.study.bench import Bench
from vsmask_core.study.cache import remembered
from vsmask_core.study.defences import Defence


def _built() -> nn.Module:
    from distillmos import ConvTransformerSQAModel  # takes seconds to import

    with redirect_stdout(io.StringIO()):  # it prints the path of its weights
        return ConvTransformerSQAModel().eval()


@cache
def _model() -> nn.Module:
    # One thread at a time, or the second would put back the first one's stand-in for the standard output.
    return initialised(_built, generator(0))


@torch.no_grad()
def _rated(clip: Tensor) -> float:
    return float(_model()(clip[None]))


def distill_mos(clip: Tensor) -> float:
    """The score, from 1 to 5, of 16 kHz (samples,)."""
    return remembered("distillmos", version("distillmos"), clip, partial(_rated, clip))


def _rows(bench: Bench, defence: Defence) -> pd.DataFrame:
    return bench.quality(defence).assign(distillmos=[*map(distill_mos, bench.clones(None, defence))])


def natural_quality(bench: Bench, defence: Defence) -> pd.DataFrame:
    """`bench.quality`, with the Distill-MOS of each clip."""
    return bench.for_each_speaker(_rows, defence)
