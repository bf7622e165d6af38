"""One change at a time, and the curves of protection against intelligibility."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from vsmask_core.cloners.base import Cloner
from vsmask_core.errors import VSMaskError
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study.attacks.base import Attack
from vsmask_core.study.attacks.gathering import Beginning
from vsmask_core.study.bench import NO_ATTACK, RAW, Bench
from vsmask_core.study.defences import Defence, Noise, RandomFilter, VSMask
from vsmask_core.study.defences.baselines import PERIOD_S, Periodic, StaticFilter
from vsmask_core.study.defences.roster import Roster
from vsmask_core.study.defences.variants import FromLessSpeech, WithoutHeader
from vsmask_core.study.defences.vsmask import LIVE, PAPER
from vsmask_core.study.display.plots import GREY, method_colour, new_figure
from vsmask_core.study.display.tables import acceptance_table, defence_table, rows_with, threat_warnings
from vsmask_core.study.display.words import family, method_words, model_words
from vsmask_core.study.experiments.base import (
    NOT_RUN,
    SCORE_MARGIN,
    Block,
    Claim,
    Experiment,
    Finding,
    Results,
    Verdict,
    names,
    paired,
    scored,
    subset,
)
from vsmask_core.study.running.results import RECORD, Facts
from vsmask_core.study.running.run import Run

#: The paper's ε = 0.1 in dB, on attack-vc's standardised mel and on AdaIN-VC's mel from 0 to 1.
EPSILON_READINGS_DB = (1.5, 10.0)
CAPTIONS = {
    "bands": "The paper's band weights against a flat bound.",
    "lambda": "λ, the weight of leaving one's own voice against reaching the decoy.",
    "gap": (
        "The gap Δt, with γ kept at 0.4 s. The last row is the Live network under the same loss and bound: "
        "no gap, and γ of 10 ms."
    ),
    "speech": "How much speech the Live fit is given.",
    "against": (
        "What `--against` buys: one pretrained encoder more in the loss of Live, at equal steps. Only a "
        "row that is not white-box says something about an attacker."
    ),
}
#: What tells rows of quality apart.
_KEYS = ["method", "trained_on", "clip"]
RISING_BOUNDS_DB = (8.0, 11.0, 16.0)
#: PESQ scores nearer than this count as alike.
PESQ_MARGIN = 0.1
#: Each ablation of the paper's preset: the suffix and the changed settings of its variants.
VARIANTS: dict[str, dict[str, dict[str, Any]]] = {
    "bands": {"flat": {"band_weights": (1.0, 1.0, 1.0)}},
    "lambda": {f"lambda_{weight:g}": {"push_weight": weight} for weight in (0.1, 10)},
    "gap": {f"gap_{gap_s:g}s": {"gap_s": gap_s} for gap_s in (0.2, 0)},
}


@dataclass(frozen=True, kw_only=True)
class AblationsFacts(Facts):
    #: By method and what it was fitted on.
    settings: dict[str, dict[str, Any]]


class Plan:
    """Each method runs one ablation, and adds its rows to `trials` and `quality`.

    The paper's preset meets `cloner` on `bench`. The default meets `unseen_cloners` on `wide`, its superset.
    """

    def __init__(
        self, run: Run, bench: Bench, wide: Bench, cloner: str, unseen_cloners: str, fit_steps: int
    ) -> None:
        self.run, self.bench, self.wide, self.fit_steps, self.roster = (
            run,
            bench,
            wide,
            fit_steps,
            Roster(fit_steps),
        )
        self.attacker, self.strangers = (
            run.plugins.cloner(cloner),
            run.plugins.cloners_after(unseen_cloners, wide),
        )
        self.paper, self.live = self.roster.vsmask("paper", self.attacker), self.roster.vsmask("live")
        self.headless = WithoutHeader(
            self.paper.settings, self.paper.encoders, "no_header", self.attacker.name
        )
        self.trials, self.quality = pd.DataFrame(), pd.DataFrame()
        self.settings: dict[str, dict[str, Any]] = {}
        self.add("control", bench, [self.attacker], RAW)

    def add(
        self,
        ablation: str,
        bench: Bench,
        cloners: Sequence[Cloner],
        defence: Defence,
        attack: Attack = NO_ATTACK,
        **labels: Any,
    ) -> pd.DataFrame:
        rows = pd.concat(
            bench.trials(c, defence, attack).assign(ablation=ablation, **labels) for c in cloners
        )
        self.trials = pd.concat([self.trials, rows], ignore_index=True)
        quality = pd.concat([self.quality, bench.quality(defence)])
        self.quality = quality.drop_duplicates(_KEYS, ignore_index=True)
        self.settings[f"{defence.name} on {defence.trained_on}"] = defence.numbers()
        return rows

    def header(self, lengths_s: Sequence[float]) -> None:
        for length_s in lengths_s:
            for defence in (RAW, self.headless, self.paper):
                self.add(
                    "header", self.bench, [self.attacker], defence, Beginning(length_s), setting=length_s
                )

    def variants(self, ablation: str) -> None:
        changed = partial(self.roster.vsmask, against=self.attacker)
        defences = [
            changed("paper", suffix=suffix, **change) for suffix, change in VARIANTS[ablation].items()
        ]
        if ablation == "gap":
            # The paper preset's loss and bound, on the network that has no gap and sets one block at a time.
            same = ("strength_db", "jitter", "aim", "push_weight", "quality_weight", "speed_spread", "steps")
            defences.append(
                changed("live", suffix="paper_loss", **{n: getattr(self.paper.settings, n) for n in same})
            )
        for defence in (self.paper, *defences):
            self.add(ablation, self.bench, [self.attacker], defence)

    def _at(self, strength_db: float, cloner: Cloner) -> VSMask:
        """The paper's preset against `cloner`. At its usual bound it keeps its plain name."""
        usual = self.roster.vsmask("paper", cloner)
        if strength_db == usual.settings.strength_db:
            return usual
        return self.roster.vsmask("paper", cloner, f"{strength_db:g}db", strength_db=strength_db)

    def strength(self) -> None:
        for db in sorted({*EPSILON_READINGS_DB, 5.0, self.paper.settings.strength_db}):
            self.add(
                "strength", self.bench, [self.attacker], self._at(db, self.attacker), family=PAPER, setting=db
            )

    def what_it_takes(self, everyone: Bench, cloner: Cloner, victims: int) -> None:
        """The paper's preset against `cloner`, at rising bounds until none passes, on the hardest `victims`.

        Those are picked by their scores, so the rates overstate the whole corpus's. 0 takes every victim.
        """
        paper = self.roster.vsmask("paper", cloner)
        scores, usual_db = (
            everyone.trials(cloner, paper).groupby("speaker")["score"].mean(),
            paper.settings.strength_db,
        )
        add = partial(
            self.add,
            "what_it_takes",
            everyone.only(list(scores.nlargest(victims or len(scores)).index)),
            [cloner],
        )
        add(RAW)
        for db in (usual_db, *(db for db in RISING_BOUNDS_DB if db > usual_db)):
            if not add(self._at(db, cloner), setting=db)["accepted"].any():
                break

    def curves(self) -> None:
        roster, plugins, live = self.roster, self.run.plugins, partial(self.roster.vsmask, "live")
        families: dict[str, Sequence[Defence]] = {
            f"{LIVE}, by strength": [*(live(suffix=f"{db}db", strength_db=db) for db in (6, 11)), self.live],
            f"{LIVE}, by quality weight": [
                *(live(suffix=f"quality_{w}", quality_weight=w) for w in (0.25, 0.1)),
                self.live,
            ],
            PAPER: [roster.vsmask("paper", suffix="6db", strength_db=6), roster.vsmask("paper")],
            Periodic.name: [roster.baseline(Periodic, None, db, f"{db}db") for db in (10, 16)],
            StaticFilter.name: [roster.baseline(StaticFilter, None, suffix="ensemble")],
            RandomFilter.name: [RandomFilter(db, suffix=f"{db}db") for db in (8, 16)],
            Noise.name: [Noise(db, suffix=f"{db}db") for db in (12, 3)],
            **{name: plugins.sweep(name, (0, 0.5, 1)) for name in plugins.defences},
        }
        for name, defences in families.items():
            for defence in defences:
                self.add("curves", self.wide, self.strangers, defence, family=name)

    def speech(self, lengths_s: Sequence[float]) -> None:
        for defence in (
            *(FromLessSpeech(self.live.settings, self.live.encoders, s) for s in lengths_s),
            self.live,
        ):
            self.add("speech", self.wide, self.strangers, defence)

    def against(self, encoder: str) -> None:
        """One more encoder in the default's loss: the one named, or the verifier. Each judges both fits."""
        if not encoder or (added := load_encoder(encoder)).name == self.bench.verifier.name:
            return
        # A large encoder makes each step several times dearer, so all three get a short fit.
        short = self.roster.vsmask("live", suffix="short", steps=min(100, self.live.settings.steps))
        helped = [
            VSMask(short.settings, [*short.encoders, e], f"with_{e.name}")
            for e in (added, self.bench.verifier)
        ]
        second = self.bench.judged_by(added)
        self.add("control", second, self.strangers[:1], RAW)
        for defence in (short, *helped):
            for bench in (self.bench, second):
                self.add("against", bench, self.strangers[:1], defence)

    def run_all(
        self, everyone: Bench, hard_cloner: str, added_encoder: str, hardest: int, only: str = ""
    ) -> None:
        """Every ablation, or `only` those named with commas between.

        `what_it_takes` gets the `hardest` victims of `everyone`, against `hard_cloner`.
        """
        hard = self.run.plugins.cloner(hard_cloner)
        hard = self.attacker if hard.needs_text and not everyone.has_texts else hard
        steps: dict[str, Callable[[], None]] = {
            "header": partial(self.header, lengths_s=(1, PERIOD_S, 2.5, 4)),
            **{ablation: partial(self.variants, ablation) for ablation in VARIANTS},
            "strength": self.strength,
            "what_it_takes": partial(self.what_it_takes, everyone, hard, hardest),
            "curves": self.curves,
            "speech": partial(self.speech, lengths_s=(20, 60)),
            "against": partial(self.against, added_encoder),
        }
        chosen = dict.fromkeys(name.strip() for name in only.split(",")) if only else steps
        if unknown := chosen.keys() - steps.keys():
            raise VSMaskError(f"There is no ablation {min(unknown)!r}. Choose from {', '.join(steps)}.")
        if lost := held(self.run.folder) - chosen.keys():
            raise VSMaskError(
                f"{self.run.folder} holds other ablations, which would be lost: {', '.join(sorted(lost))}. "
                "Choose a new folder, or run them all."
            )
        if chosen.keys() & {"curves", "speech", "against"}:
            self.add("control", self.wide, self.strangers, RAW)
        for name in chosen:
            steps[name]()

    def save(self) -> None:
        facts = AblationsFacts(fit_steps=self.fit_steps, settings=self.settings)
        # The figures read these columns, whichever ablations ran.
        trials = self.trials.reindex(columns=[*dict.fromkeys([*self.trials, "setting", "family"])])
        self.run.save(facts, trials=trials, quality=self.quality)


def held(folder: Path) -> set[str]:
    """The ablations that a folder has results of."""
    results = EXPERIMENT.results(folder) if (folder / RECORD).exists() else None
    return set(results.trials["ablation"]) - {"control"} if results else set()


def part(trials: pd.DataFrame, ablation: str) -> pd.DataFrame:
    """One ablation's trials, after the raw ones of the same cloners, verifiers and clips."""
    own = trials[trials["ablation"] == ablation]
    if ablation == "what_it_takes":  # it has victims of its own, and brings their raw trials
        return own
    shared = own[["cloner", "verifier", "clip"]].drop_duplicates()
    controls = trials[trials["ablation"] == "control"].merge(shared)
    return pd.concat([controls, own])


def ablation_table(trials: pd.DataFrame, quality: pd.DataFrame, ablation: str) -> pd.DataFrame:
    rows = part(trials, ablation)
    by = [column for column in ("verifier", "cloner") if rows[column].nunique() > 1]
    used = quality.merge(rows[_KEYS].drop_duplicates())
    rows = rows.drop_duplicates(
        ["verifier", "cloner", "method", "clip", "genuine"]
    )  # the default is on two curves
    return defence_table(rows.sort_values(by, kind="stable") if by else rows, used, [*by, "condition"])


def header_figure(trials: pd.DataFrame) -> Figure:
    rows = trials[trials["ablation"] == "header"]
    figure, (panel,) = new_figure()
    for method, group in rows.groupby("method", sort=False):
        line, scores = "o-" if method == family(method) else "s:", group.groupby("setting")["score"].mean()
        panel.plot(scores, line, color=method_colour(method), label=method_words(method))
    panel.axhline(rows["threshold"].iloc[0], color=GREY, linestyle="--", label="threshold")
    panel.set(xlabel="Length of the attacker's clip (s)", ylabel="Mean score of the clone")
    panel.legend()
    figure.suptitle(f"The header, against {model_words(rows['cloner'].iloc[0])}", fontsize=11)
    return figure


def curves_figure(trials: pd.DataFrame, quality: pd.DataFrame, ablation: str) -> Figure:
    """Protection against STOI for each family of defences, with a column for each cloner."""
    stoi = quality.groupby(_KEYS)["stoi"].mean()
    cloners = part(trials, ablation).join(stoi, on=_KEYS).groupby("cloner", sort=False)
    figure, axes = new_figure(2, len(cloners), height_in=5.6, sharex=True, sharey="row")
    for (cloner, rows), top, bottom in zip(cloners, *axes.reshape(2, -1), strict=True):
        raw, floor = (rows[(rows["method"] == "raw") & (rows["genuine"] == own)] for own in (True, False))
        for panel, column, scale in ((top, "accepted", 100), (bottom, "score", 1)):
            for name, group in rows.groupby("family", sort=False):
                points = (
                    pd.concat([raw, group]).groupby("method")[["stoi", column]].mean().sort_values("stoi")
                )
                style = {"color": method_colour(name), "label": method_words(name), "ms": 4}
                panel.plot(
                    points["stoi"], scale * points[column], "s--" if "quality" in name else "o-", **style
                )
            panel.axhline(scale * floor[column].mean(), color=GREY, linestyle=":", label="another speaker")
        bottom.axhline(rows["threshold"].iloc[0], color=GREY, linestyle="--", label="threshold")
        marked = rows[(rows["family"] == PAPER) & rows["setting"].isin(EPSILON_READINGS_DB)]
        for strength_db, point in marked.groupby("setting")[["stoi", "score"]].mean().iterrows():
            bottom.annotate(
                f"ε read as {strength_db:g} dB", tuple(point), (-10, 22), textcoords="offset points",
                ha="right", arrowprops={"arrowstyle": "-", "color": GREY},
            )  # fmt: skip
        top.set_title(model_words(str(cloner)), fontsize=10)
        bottom.set_xlabel("STOI (lower right is better)")
    axes[0].set_ylabel("Clones accepted (%)")
    axes[len(cloners)].set_ylabel("Mean score")
    figure.legend(*axes[-1].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    verifier = model_words(rows["verifier"].iloc[0])
    figure.suptitle(f"Protection against intelligibility, judged by {verifier}", fontsize=11)
    return figure


def _hardest_note(rows: pd.DataFrame) -> str:
    own = rows[rows["genuine"]]
    raw, usual = (own[own["method"] == method] for method in ("raw", PAPER))
    seen = raw.loc[raw["victims"] == "seen", "speaker"].nunique()
    passing = own.groupby("setting")["accepted"].any()
    outcome = (
        f"Clones still pass at {passing.index.max():g} dB, the highest bound."
        if passing.all()
        else f"None passes at {passing.idxmin():g} dB."
    )
    return (
        f"Here the paper's VSMask meets {model_words(raw['cloner'].iloc[0])}, on the speakers whose clones "
        f"score highest: {names(raw['speaker'].unique())}. The cloner trained on {seen} of them. At the "
        "usual bound of "
        f"{usual['setting'].iloc[0]:g} dB, the mean score falls from {raw['score'].mean():.2f} to "
        f"{usual['score'].mean():.2f}. Stopping all clones is harder than lowering their mean: the best "
        f"clone of raw speech scores {raw['score'].max():.2f}, and the threshold is "
        f"{raw['threshold'].iloc[0]:.2f}. {outcome}"
    )


def curve_points(results: Results[Any]) -> pd.DataFrame:
    """For each defence on the curves, its `stoi` and the share `accepted` of its worse cloner."""
    rows = rows_with(results.victims, ablation="curves").merge(results.table("quality")[[*_KEYS, "stoi"]])
    means = rows.groupby(["method", "cloner"], sort=False)[["stoi", "accepted"]].mean()
    return means.groupby("method", sort=False).max().reset_index()


def _finding(results: Results[Any]) -> str:
    points = curve_points(results).sort_values("accepted", kind="stable")
    kinds = {
        "the baselines": ~points["method"].str.startswith(PAPER),
        "the paper's VSMask": points["method"].map(family) == PAPER,
        method_words(results.live): points["method"].map(family) == results.live,
    }
    return "Protection costs intelligibility, so defences are compared as curves, with no attack." + "".join(
        f" The strongest setting of {kind} lets {best.accepted:.0%} of the worse cloner's clones pass, at a "
        f"STOI of {best.stoi:.2f}."
        for kind, chosen in kinds.items()
        for best in points[chosen].head(1).itertuples()
    )


def section(results: Results[AblationsFacts]) -> Iterator[Block]:
    trials, quality = results.trials, results.table("quality")
    ran = set(trials["ablation"])
    yield "## Which parts matter"
    yield _finding(results) if "curves" in ran else "This run holds some of the ablations only."
    if "curves" in ran:
        yield "curves", curves_figure(trials, quality, "curves")
        yield (
            "Each dot is one setting. The fitted defences have the surrogates in their loss, and no cloner. "
            f"The curves and the amounts of speech cover {subset(part(trials, 'curves'))}."
        )
        yield "curves", ablation_table(trials, quality, "curves")
    controls = rows_with(trials, ablation="control", verifier=results.setup.verifier)
    yield from threat_warnings(controls)
    size = subset(rows_with(controls, cloner=controls["cloner"].iloc[0]))
    yield f"The ablations of the paper's VSMask cover {size}, so mean scores say more than counts."
    if "strength" in ran:
        yield "### The paper's bound"
        yield "We do not know the unit of its ε = 0.1. Both readings are marked, for the cloner in the loss."
        yield "paper_strength", curves_figure(trials, quality, "strength")
        yield "paper_strength", ablation_table(trials, quality, "strength")
    if "what_it_takes" in ran:
        yield "### What it takes to stop every clone"
        yield _hardest_note(part(trials, "what_it_takes"))
        yield "what_it_takes", ablation_table(trials, quality, "what_it_takes")
    if "header" in ran:
        yield "### The header"
        yield "The header covers the first 1.65 s, until the predictor starts. Short clips need it most."
        yield "header", header_figure(trials)
        yield "header", acceptance_table(part(trials, "header"), ["attack", "condition"])
    if ran & CAPTIONS.keys():
        yield "### Other choices"
    for ablation, caption in CAPTIONS.items():
        if ablation in ran:
            yield caption
            yield f"ablation_{ablation}", ablation_table(trials, quality, ablation)
            rows = trials[trials["ablation"] == ablation]
            # Each is read against the default settings, or against the short fit that stands for them.
            base = next(m for m in (PAPER, results.live, f"{results.live}_short") if m in set(rows["method"]))
            yield from paired(f"ablation_{ablation}", rows, base, ["verifier", "cloner"])


def _header_helps(results: Results[Any]) -> Finding:
    rows = results.victims.query("ablation == 'header'")
    if rows.empty:
        return NOT_RUN
    rows = rows[rows["setting"] == PERIOD_S]
    ours, bare = (rows[rows["method"] == method] for method in (PAPER, "vsmask_no_header"))
    text = f"With it: {scored(ours)}. Without: {scored(bare)}."
    return text, Verdict.of(ours["score"].mean() < bare["score"].mean() - SCORE_MARGIN)


def _bands_help(results: Results[Any]) -> Finding:
    trials = results.victims.query("ablation == 'bands'")
    if trials.empty:
        return NOT_RUN
    quality = results.table("quality").merge(trials[["clip", "method", "trained_on"]])
    means = quality.groupby("method")[["pesq", "stoi"]].mean()
    ours, flat = means.loc[PAPER], means.loc["vsmask_flat"]
    text = f"PESQ {ours.pesq:.2f}, STOI {ours.stoi:.3f}. With a flat bound: {flat.pesq:.2f}, {flat.stoi:.3f}."
    scores = trials.groupby("method")["score"].mean()
    text += f" Scores: {scores[PAPER]:.3f} and {scores['vsmask_flat']:.3f}."
    held = ours.pesq > flat.pesq + PESQ_MARGIN and scores[PAPER] < scores["vsmask_flat"] + SCORE_MARGIN
    return text, Verdict.NOT_TESTED if pd.isna(ours.pesq) else Verdict.of(held)


CLAIMS = (
    Claim(
        "The header protects short clips",
        f"It lowers the score of 1.65 s by over {SCORE_MARGIN}",
        _header_helps,
    ),
    Claim(
        "Band weights make it less audible",
        f"PESQ is over {PESQ_MARGIN} higher than with a flat bound, at a like score",
        _bands_help,
    ),
)
ABLATIONS = ("control", "header", "strength", "what_it_takes", "curves", *CAPTIONS)
EXPERIMENT = Experiment(
    "ablations", AblationsFacts, section, CLAIMS, covers=lambda trials, _: trials["ablation"].isin(ABLATIONS)
)
