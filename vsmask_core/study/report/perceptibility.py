"""What protection costs the listener, and where it moves the voice."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from vsmask_core.study.plots import new_figure
from vsmask_core.study.report.blocks import Block, Facts, setting
from vsmask_core.study.results import read_table
from vsmask_core.study.tables import quality_table, word_error_table

#: From third-party notes on the paper; the slides give no figure.
PAPER_STOI = 0.839


def perceptibility_table(quality: pd.DataFrame, words: pd.DataFrame | None) -> pd.DataFrame:
    table = quality_table(quality)
    if words is not None:
        table = table.merge(word_error_table(words, ["method"]), "left")
    return table.assign(**{"paper: STOI": table["method"].map({"vsmask": str(PAPER_STOI)}).fillna("")})


def embedding_figure(points: pd.DataFrame) -> Figure:
    """A panel for each method, on the one plane of `embedding_map`."""
    methods = points.groupby("method", sort=False)
    figure, axes = new_figure(1, len(methods), height_in=3.6, sharex=True, sharey=True)
    speakers = list(points["speaker"].unique())
    for panel, (method, own) in zip(axes, methods, strict=True):
        raw = points[points["method"] == "raw"]
        panel.scatter(raw["x"], raw["y"], color="0.88", s=16, linewidths=0)
        sns.scatterplot(
            own, x="x", y="y", hue="speaker", style="speaker", hue_order=speakers, style_order=speakers,
            palette=sns.color_palette("colorblind", len(speakers)), s=20, linewidth=0, legend=False, ax=panel,
        )  # fmt: skip
        panel.set(title=method, xlabel="", ylabel="", xticks=[], yticks=[])
    figure.suptitle(
        "Clones in the verifier's space: a colour and shape for each victim; grey is raw", fontsize=11
    )
    return figure


def section(folder: Path, facts: Facts) -> Iterator[Block]:
    quality = read_table(folder, "quality", "perceptibility")
    words = read_table(folder, "words", "perceptibility") if "words" in facts["tables"] else None
    rated = quality.dropna(subset="dnsmos")["clip"].nunique()
    listener = "" if words is None else f"Words are heard by `{facts['whisper']}`. "
    yield "## Perceptibility"
    yield (
        f"{setting(facts)} `vsmask` is fitted against the encoder of `{facts['cloner']}`. DNSMOS covers "
        f"{rated} clips. {listener}The loss of "
        "`vsmask_live` holds stand-ins for STOI and PESQ, so DNSMOS and the words are the independent checks."
    )
    yield "perceptibility", perceptibility_table(quality, words)
    if (folder / "figures" / "perceptibility_spectrograms.png").exists():
        yield "![One clip, raw and protected](figures/perceptibility_spectrograms.png)"
    yield "embedding_map", embedding_figure(read_table(folder, "embedding_map"))
    yield "The map is t-SNE, which keeps neighbours together. Distances between its clusters mean little."
