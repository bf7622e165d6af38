"""What protection costs the listener, and where it moves the voice."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd
import seaborn as sns
import torch
from matplotlib.figure import Figure

from vsmask_core.study.bench import RAW, Bench
from vsmask_core.study.defences.roster import Roster
from vsmask_core.study.defences.vsmask import PAPER
from vsmask_core.study.display.plots import new_figure
from vsmask_core.study.display.tables import quality_table, word_error_table
from vsmask_core.study.display.words import method_words, model_words
from vsmask_core.study.experiments.base import Block, Experiment, Results
from vsmask_core.study.measures.transcription import Transcriber
from vsmask_core.study.running.results import Facts
from vsmask_core.study.running.run import Run, public_name

#: From third-party notes on the paper.
PAPER_STOI = 0.839


@dataclass(frozen=True, kw_only=True)
class PerceptibilityFacts(Facts):
    cloner: str
    whisper: str
    whisper_sha256: str = ""


class Plan:
    """Raw speech, the paper's preset against `cloner`, the default, and the plugins at the default's STOI."""

    def __init__(self, run: Run, bench: Bench, cloner: str, whisper: str, fit_steps: int) -> None:
        self.run, self.bench, self.fit_steps, roster = run, bench, fit_steps, Roster(fit_steps)
        self.attacker, live = run.plugins.cloner(cloner), roster.vsmask("live")
        self.transcriber = Transcriber(whisper) if whisper and bench.has_texts else None
        self.defences = [
            RAW,
            roster.vsmask("paper", self.attacker),
            live,
            *run.plugins.defences_like(bench, live),
        ]

    def embedding_map(self) -> pd.DataFrame:
        """A point for the clone of each clip under each defence. No voice can be had back from them."""
        from sklearn.manifold import TSNE  # takes a second to import

        bench, defences = self.bench, self.defences
        rows = [{"speaker": c.speaker, "clip": c.id, "method": d.name} for d in defences for c in bench.clips]
        voices = torch.stack(
            [bench.judge.embedding(clone) for d in defences for clone in bench.clones(self.attacker, d)]
        )
        layout = TSNE(perplexity=min(30, len(rows) / 4), metric="cosine", random_state=bench.seed_for("map"))
        x, y = layout.fit_transform(voices.numpy()).T
        return pd.DataFrame(rows).assign(x=x, y=y)

    def save(self, **tables: pd.DataFrame) -> None:
        facts = PerceptibilityFacts(
            fit_steps=self.fit_steps,
            cloner=self.attacker.name,
            whisper=public_name(self.transcriber.name) if self.transcriber else "",
            whisper_sha256=self.transcriber.print if self.transcriber else "",
        )
        self.run.save(facts, **tables)


def perceptibility_table(quality: pd.DataFrame, words: pd.DataFrame | None = None) -> pd.DataFrame:
    table = quality_table(quality)
    if words is not None:
        table = table.merge(word_error_table(words, ["method"]), "left")
    return table.assign(**{"paper: STOI": table["method"].map({PAPER: str(PAPER_STOI)}).fillna("")})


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
        panel.set(title=method_words(str(method)), xlabel="", ylabel="", xticks=[], yticks=[])
    figure.suptitle(
        "Clones in the verifier's space: a colour and shape for each victim; grey is raw", fontsize=11
    )
    return figure


def section(results: Results[PerceptibilityFacts]) -> Iterator[Block]:
    facts = results.facts
    quality = results.table("quality")
    words = results.table("words") if "words" in results.tables else None
    rated = quality.dropna(subset="dnsmos")["clip"].nunique()
    listener = "" if words is None else f"Words are heard by `{facts.whisper}`. "
    stoi = quality.groupby("method")["stoi"].mean()
    yield "## What it costs the listener"
    yield (
        f"Protected speech has a STOI of {stoi[PAPER]:.2f} with the paper's VSMask, fitted against "
        f"{model_words(facts.cloner)}, and of {stoi[results.live]:.2f} with {method_words(results.live)}. "
        "Raw speech has 1. These are programs' estimates, and no listener's."
    )
    yield "perceptibility", perceptibility_table(quality, words)
    yield (
        f"This covers {quality['clip'].nunique()} clips, and DNSMOS {rated} of them. {listener}The loss of "
        f"{method_words(results.live)} holds stand-ins for STOI and PESQ, so DNSMOS and the words are the "
        "independent checks."
    )
    yield from results.picture("perceptibility_spectrograms", "One clip, raw and protected.")
    yield "embedding_map", embedding_figure(results.table("embedding_map"))
    yield "The map is t-SNE, which keeps neighbours together. Distances between its clusters mean little."


EXPERIMENT = Experiment("perceptibility", PerceptibilityFacts, section)
