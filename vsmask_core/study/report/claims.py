"""Each claim of the paper, the rule that we hold it to, and what our results say."""

from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

import pandas as pd

from vsmask_core.study.baselines import PERIOD_S
from vsmask_core.study.report import air
from vsmask_core.study.report.attacks import PAPER_SCORES
from vsmask_core.study.report.cloners import PAPER_CLONERS
from vsmask_core.study.report.perceptibility import PAPER_STOI
from vsmask_core.study.report.transfer import PAPER_TRANSFER
from vsmask_core.study.report.verification import MATCHED_STOI, stoi_gaps
from vsmask_core.study.results import read_record, read_table
from vsmask_core.study.tables import LEAST_THREAT, figure_text

#: Our figure, and whether the claim held. None where these results cannot tell.
Finding = tuple[str, bool | None]
VERDICTS = {True: "reproduced", False: "not reproduced", None: "not tested here"}
#: Mean scores nearer than this count as alike.
SCORE_MARGIN = 0.05
#: PESQ scores nearer than this count as alike.
PESQ_MARGIN = 0.1


def _trials(folder: Path, experiment: str) -> pd.DataFrame:
    """Genuine trials before the experiment's own verifier."""
    rows = read_table(folder, "trials", experiment)
    return rows[rows["genuine"] & (rows["verifier"] == read_record(folder)[experiment]["verifier"])]


def _scored(trials: pd.DataFrame) -> str:
    return f"{figure_text(trials)}, score {trials['score'].mean():.3f}"


def _given_a_threat(rows: pd.DataFrame, text: str, held: bool) -> Finding:
    """A cloner that is weak on raw speech can refute a claim by passing, but not confirm it by failing."""
    rates = rows.query("method == 'raw' and attack == 'none'").groupby("cloner")["accepted"].mean()
    if held and rates.min() < LEAST_THREAT:
        return f"{text} But {rates.idxmin()} passes only {rates.min():.0%} on raw speech.", None
    return text, held


def _stops(cloner: str, folder: Path) -> Finding:
    rows = _trials(folder, "cloners").query("cloner == @cloner")
    raw, ours = (rows[rows["method"] == method] for method in ("raw", "vsmask"))
    if ours.empty:
        return "This cloner was left out.", None
    stoi = read_table(folder, "quality", "cloners").query("trained_on == @cloner")["stoi"].mean()
    held = not ours["accepted"].any() and round(stoi, 2) >= round(PAPER_STOI, 2)
    return _given_a_threat(rows, f"{_scored(ours)}, at STOI {stoi:.3f}. Raw: {_scored(raw)}.", held)


def _against(method: str, holds: Callable[[float], bool], folder: Path) -> Finding:
    """`holds` is given the baseline's mean score less VSMask's, on the clips that both have."""
    rows = _trials(folder, "verification")
    rows = rows[rows["cloner"] == read_record(folder)["verification"]["cloner"]]
    theirs = rows[rows["method"] == method]
    ours = rows[(rows["method"] == "vsmask") & rows["clip"].isin(theirs["clip"])]
    gap = stoi_gaps(read_table(folder, "quality", "verification"), "vsmask")[method]
    text = f"{method}: {_scored(theirs)}. VSMask: {_scored(ours)}."
    held = holds(theirs["score"].mean() - ours["score"].mean())
    if abs(gap) > MATCHED_STOI:
        text += f" Its STOI is {gap:+.3f} from VSMask's."
        # Whichever did more damage had an advantage, so only the other can win.
        if (gap > 0) == held:
            return text, None
    return _given_a_threat(rows, text, held)


def _transfers(folder: Path) -> Finding:
    trials = _trials(folder, "transfer").query("cloner in @PAPER_CLONERS")
    cells = trials.groupby(["trained_on", "cloner"])
    crossed = {pair: rows for pair, rows in cells if pair in PAPER_TRANSFER}
    if len(crossed) < len(PAPER_TRANSFER):
        return "Not all three cloners were run.", None
    (source, target), worst = max(crossed.items(), key=lambda cell: cell[1]["accepted"].mean())
    held = 100 * worst["accepted"].mean() <= max(PAPER_TRANSFER.values())
    return _given_a_threat(trials, f"The worst, from {source} to {target}: {figure_text(worst)}.", held)


def _withstands(folder: Path) -> Finding:
    trials = _trials(folder, "attacks")
    rows = trials[trials["method"] == "vsmask"]
    scores = rows.groupby("attack")["score"].mean()[list(PAPER_SCORES)]
    rises = scores.drop("none") - scores["none"]
    worst = rows[rows["attack"] == rises.idxmax()]
    text = f"The most helpful, {rises.idxmax()}: {figure_text(worst)}, score {rises.max():+.3f}."
    text += " Some of these attacks also ruin raw speech: see their section."
    return _given_a_threat(trials[trials["cloner"].isin(rows["cloner"])], text, rises.max() <= SCORE_MARGIN)


def _header_helps(folder: Path) -> Finding:
    rows = _trials(folder, "ablations").query("ablation == 'header'")
    rows = rows[rows["setting"] == PERIOD_S]
    ours, bare = (rows[rows["method"] == method] for method in ("vsmask", "vsmask_no_header"))
    text = f"With it: {_scored(ours)}. Without: {_scored(bare)}."
    return text, ours["score"].mean() < bare["score"].mean() - SCORE_MARGIN


def _bands_help(folder: Path) -> Finding:
    trials = _trials(folder, "ablations").query("ablation == 'bands'")
    quality = read_table(folder, "quality", "ablations").merge(trials[["clip", "method", "trained_on"]])
    means = quality.groupby("method")[["pesq", "stoi"]].mean()
    ours, flat = means.loc["vsmask"], means.loc["vsmask_flat"]
    text = f"PESQ {ours.pesq:.2f}, STOI {ours.stoi:.3f}. With a flat bound: {flat.pesq:.2f}, {flat.stoi:.3f}."
    scores = trials.groupby("method")["score"].mean()
    text += f" Scores: {scores['vsmask']:.3f} and {scores['vsmask_flat']:.3f}."
    held = ours.pesq > flat.pesq + PESQ_MARGIN and scores["vsmask"] < scores["vsmask_flat"] + SCORE_MARGIN
    return text, None if pd.isna(ours.pesq) else held


def _runs_live(folder: Path) -> Finding:
    row = read_table(folder, "timing").set_index("method").loc["vsmask"]
    text = f"Look-ahead {row.look_ahead_ms:.0f} ms; {row.block_p99_ms:.2f} ms for a slow 10 ms block."
    return text, row.look_ahead_ms == 0 and row.block_p99_ms < 10


def _over_the_air(folder: Path) -> Finding:
    return air.verdict(folder), None


def _listeners(folder: Path) -> Finding:
    return "This table holds verifiers' verdicts only: see Listeners.", None


#: The claim, our rule for it, the experiment that it needs, and its test.
CLAIMS: list[tuple[str, str, str, Callable[[Path], Finding]]] = [
    *(
        (f"No {name} clone passes", "None accepted, at STOI 0.84 or more", "cloners", partial(_stops, name))
        for name in PAPER_CLONERS
    ),
    *(
        (
            f"VSMask beats {words}",
            f"Its mean score is lower by over {SCORE_MARGIN}",
            "verification",
            partial(_against, method, lambda lead: lead > SCORE_MARGIN),
        )
        for method, words in (
            ("noise", "random noise"),
            ("periodic", "a periodic perturbation"),
            ("online_pgd", "online PGD"),
        )
    ),
    (
        "VSMask is about as good as offline PGD",
        f"Its mean score is at most {SCORE_MARGIN} higher",
        "verification",
        partial(_against, "offline_pgd", lambda lead: lead >= -SCORE_MARGIN),
    ),
    (
        "Protection carries over between the three cloners",
        "At most the paper's 15.2% pass",
        "transfer",
        _transfers,
    ),
    (
        "Denoising and WaveGuard do not undo it",
        f"None raises the mean score by over {SCORE_MARGIN}",
        "attacks",
        _withstands,
    ),
    (
        "The header protects short clips",
        f"It lowers the score of 1.65 s by over {SCORE_MARGIN}",
        "ablations",
        _header_helps,
    ),
    (
        "Band weights make it less audible",
        f"PESQ is over {PESQ_MARGIN} higher than with a flat bound, at a like score",
        "ablations",
        _bands_help,
    ),
    (
        "It runs in real time, without latency",
        "No look-ahead, and each block in time",
        "real_time",
        _runs_live,
    ),
    ("It works over the air", "Needs a real room", "over_the_air", _over_the_air),
    ("It is almost imperceptible, and clones never fool a listener", "Needs listeners", "", _listeners),
]


def claims_table(folder: Path, finished: Collection[str]) -> pd.DataFrame:
    """`finished` names the experiments whose tables the folder holds."""
    rows = []
    for claim, rule, experiment, test in CLAIMS:
        text, held = test(folder) if not experiment or experiment in finished else ("Not run.", None)
        verdict = VERDICTS[None if held is None else bool(held)]
        rows.append({"paper: claim": claim, "our rule": rule, "our figure": text, "verdict": verdict})
    return pd.DataFrame(rows)
