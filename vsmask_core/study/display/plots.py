"""The study's figures, in one colour-blind-safe style."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import seaborn as sns
import torch
from matplotlib.figure import Figure
from torch import Tensor
from torchaudio.transforms import Spectrogram

from vsmask_core.method.bands import CENTRES_HZ, EDGES_HZ, bound_db
from vsmask_core.method.injector import Injector
from vsmask_core.method.settings import BLOCK_S, FIT_RATE_HZ, Settings
from vsmask_core.study.display.tables import labelled
from vsmask_core.study.display.words import family, method_words, model_words

# The ten colours come round again, so that no series of a plugin is dropped for want of one.
COLOURS = sns.color_palette("colorblind", 100)
GREY = "0.35"
_METHOD_COLOURS: dict[str, Any] = {
    "raw": "black",
    "raw_room": "black",
    "another speaker": "0.6",
    "vsmask_live": COLOURS[0],
    "vsmask_live_opposite": COLOURS[9],
    "vsmask": COLOURS[3],
    "vsmask_air": COLOURS[3],
    "noise": COLOURS[5],
    "noise_air": COLOURS[5],
    "random_filter": COLOURS[4],
    "static_filter": COLOURS[1],
    "periodic": COLOURS[2],
    "online_pgd": "#9a9a00",
    "offline_pgd": "#5e3c99",
    "livemask": "#1b7837",
    "enkidu": "#b2189b",
    "formant": "#c99700",
}


def method_colour(method: str) -> Any:
    """The same in every figure, for all settings of a method. A plugin gets a dark one by its name."""
    base = family(method)
    return _METHOD_COLOURS.get(base) or sns.color_palette("dark")[zlib.crc32(base.encode()) % 10]


def new_figure(
    rows: int = 1, columns: int = 1, *, height_in: float = 3.2, width_in: float = 9, **sharing: Any
) -> tuple[Figure, Any]:
    """A figure and its axes as a flat array. It has no window, so any thread may draw it."""
    figure = Figure((width_in, height_in), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **sharing).flatten()
    for panel in axes:
        sns.despine(ax=panel)
    return figure, axes


def spectrograms(clips: Mapping[str, Tensor], columns: int = 2) -> Figure:
    """16 kHz clips by title, on one colour scale."""
    rows = -(-len(clips) // columns)
    figure, axes = new_figure(rows, columns, height_in=0.4 + 1.9 * rows, sharey=True)
    decibels = [10 * (Spectrogram(512, hop_length=128)(clip) + 1e-12).log10() for clip in clips.values()]
    top_db = max(float(image.max()) for image in decibels)
    for panel, (title, clip), image in zip(axes, clips.items(), decibels, strict=False):
        extent = (0, len(clip) / FIT_RATE_HZ, 0, FIT_RATE_HZ / 2000)
        shown = panel.imshow(
            image - top_db, origin="lower", aspect="auto", extent=extent, cmap="magma", vmin=-75, vmax=0
        )
        panel.set_title(title, fontsize=10)
    for panel in axes[len(clips) :]:
        panel.set_visible(False)
    figure.supxlabel("Time (s)", fontsize=10)
    figure.supylabel("Frequency (kHz)", fontsize=10)
    figure.colorbar(shown, ax=axes, label="dB", aspect=15 * rows)
    return figure


def gain_maps(gains_db: Mapping[str, Tensor]) -> Figure:
    """Perturbations (blocks, bands) by title, with the edges of the three regions."""
    figure, axes = new_figure(len(gains_db), height_in=0.6 + 2 * len(gains_db), sharex=True)
    top_db = max(float(gains.abs().max()) for gains in gains_db.values())
    for panel, (title, gains) in zip(axes, gains_db.items(), strict=True):
        times_s = torch.arange(len(gains)) * BLOCK_S
        shown = panel.pcolormesh(
            times_s, CENTRES_HZ / 1000, gains.T, cmap="RdBu_r", vmin=-top_db, vmax=top_db, rasterized=True
        )
        for edge_hz in EDGES_HZ:
            panel.axhline(edge_hz / 1000, color="black", linewidth=0.8, linestyle="--")
        panel.set(title=title, ylabel="Frequency (kHz)")
    axes[-1].set_xlabel("Time (s)")
    figure.colorbar(shown, ax=axes, label="Gain (dB)")
    return figure


def filter_responses(injector: Injector, gains_db: Tensor, settings: Settings) -> Figure:
    """The realised responses of filters with gains (filters, bands), inside their bounds."""
    figure, (panel,) = new_figure()
    frequencies_hz = torch.fft.rfftfreq(4096, 1 / injector.framing.rate_hz)
    limit_db = bound_db(frequencies_hz, settings.strength_db, settings.band_weights)
    panel.fill_between(frequencies_hz / 1000, -limit_db, limit_db, color="0.9", label="allowed")
    for colour, taps in zip(COLOURS, injector.taps(gains_db), strict=False):
        panel.plot(
            frequencies_hz / 1000, 20 * torch.fft.rfft(taps, 4096).abs().log10(), color=colour, linewidth=1
        )
    panel.set(xlabel="Frequency (kHz)", ylabel="Gain (dB)")
    panel.legend(loc="lower right")
    return figure


def loss_curves(losses: Mapping[str, Sequence[float]]) -> Figure:
    figure, (panel,) = new_figure()
    for colour, (name, values) in zip(COLOURS, losses.items(), strict=False):
        panel.plot(values, color=colour, alpha=0.25)
        panel.plot(pd.Series(values).rolling(10, min_periods=1).mean(), color=colour, label=name)
    panel.set(xlabel="Step", ylabel="Loss")
    panel.legend()
    return figure


def score_strips(trials: pd.DataFrame, title: str) -> Figure:
    """A strip of scores for each cloner and condition, against the threshold."""
    rows = labelled(trials).sort_values(["cloner", "genuine"], ascending=[True, False], kind="stable")
    strips, names = rows.groupby(["cloner", "condition"], sort=False), []
    figure, (panel,) = new_figure(height_in=1.2 + 0.36 * len(strips))
    for place, ((cloner, condition), group) in enumerate(strips):
        names.append(f"{model_words(cloner)}: " * (rows["cloner"].nunique() > 1) + method_words(condition))
        # A fixed spread instead of random jitter, so that redrawing gives the same picture.
        spread = place + 0.5 * ((torch.arange(len(group)) * 0.618) % 1 - 0.5)
        colour = method_colour(condition)
        panel.scatter(group["score"], spread, s=8, color=colour, alpha=0.6, linewidths=0, rasterized=True)
        panel.plot([group["score"].mean()] * 2, [place - 0.35, place + 0.35], color="black")
    panel.axvline(trials["threshold"].iloc[0], color=GREY, linestyle="--")
    panel.set_yticks(range(len(names)), names)
    panel.set(
        ylim=(len(names) - 0.5, -0.5),
        xlabel="Verifier's score (bar: mean). Clones right of the dashed line pass",
    )
    figure.suptitle(title, fontsize=11)
    return figure
