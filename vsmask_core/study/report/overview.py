"""The order of the report's sections, and what stands before them: the summary, the claims and the set-up."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from vsmask_core.study.display.words import model_words
from vsmask_core.study.experiments import (
    ablations,
    attacks,
    cloners,
    encoders,
    informed,
    method,
    over_the_air,
    perceptibility,
    real_time,
    rivals,
    robustness,
    transfer,
    verification,
)
from vsmask_core.study.experiments.base import NOT_RUN, Block, Results, Verdict, subset

#: In the order of the report.
EXPERIMENTS = [
    module.EXPERIMENT
    for module in (
        attacks, rivals, verification, cloners, transfer, ablations, perceptibility, over_the_air, real_time,
        robustness, method, encoders,
    )
]  # fmt: skip
PAPER = "[VSMask](https://arxiv.org/abs/2305.05736) (Wang et al., WiSec 2023)"
LISTENERS = (
    "It is almost imperceptible, and clones never fool a listener",
    "Needs listeners",
    "This table holds verifiers' verdicts only: see Listeners.",
    Verdict.NOT_TESTED,
)
CLAIMS_CAPTION = """The paper's cloners, corpus and verifier were not ours, so *not reproduced* means not in
this set-up. The rules are ours. A claim is *inconclusive* where the experiment ran and cannot decide it, for
the reason given, and *not tested* where no experiment here addresses it."""
TERMS = """- A *trial* protects one clip, gives it to a cloner, and asks a speaker verifier whether the clone
  is the victim. The *score* is the cosine between the clone's embedding and that of the victim's other
  recordings. The clone is *accepted*, or *passes*, if it scores above a threshold that 1% of real impostors
  pass. The *equal error rate* is the verifier's error on real speech when it errs as often each way.
- Rows of *another speaker* try a clone against somebody else. That is as low as a defence needs to go.
- *VSMask, as in the paper* is our implementation of the paper's network and loss. *VSMask Live* is this
  project's default. It is fitted against the *surrogates*, four small speaker encoders that ship with the
  code. *VSMask Live 0.1* was the default of version 0.1, and has a loss that drives a voice to its opposite.
- A *white-box* row had the verifier in its loss, and says nothing about other verifiers.
- STOI estimates intelligibility, from 0 to 1, and PESQ quality, from 1 to 4.6. Both compare with the raw
  clip. DNSMOS and Distill-MOS are networks' guesses at a listener's rating, from 1 to 5.
- Intervals are 95% intervals that count each speaker as one trial. They are wide, and valid at zero."""
SOURCES = """All figures are from this reimplementation, except in columns headed as the paper's. Those come
from the authors' talk and from third-party notes, since we did not have the full text. This page is generated
from the files in `results/`, and `results/record.json` holds every parameter, seed, version and hash. Each
table is also in `tables/` as CSV and LaTeX, and each figure in `figures/` as PNG and PDF."""


def claims_table(folder: Path, finished: Collection[str]) -> pd.DataFrame:
    """`finished` names the experiments to read from the folder."""
    rows = []
    for experiment in EXPERIMENTS:
        results = experiment.results(folder) if experiment.name in finished else None
        for claim, rule, test in experiment.claims:
            rows.append((claim, rule, *(test(results) if results else NOT_RUN)))
    return pd.DataFrame([*rows, LISTENERS], columns=["paper: claim", "our rule", "our figure", "verdict"])


def summary(shown: Mapping[str, Results[Any]], claims: pd.DataFrame) -> Iterator[Block]:
    """The first screen. `shown` holds the finished experiments by name, in the report's order."""
    setup = next((results.setup for results in shown.values()), None)
    yield (
        f"{PAPER} changes speech as it is spoken, so that a voice cloner copies the wrong voice. This is an "
        "independent reimplementation."
    ) + (
        f" We protected {model_words(setup.corpus)} speech, cloned it, and asked a speaker verifier "
        f"({model_words(setup.verifier)}) whether each clone passes as the speaker."
        if setup
        else ""
    )
    # The attacks experiment has more speakers and attacks, so it speaks where both ran.
    judged = [
        shown[name] for name in ("attacks", "rivals") if name in shown and informed.was_run(shown[name])
    ]
    yield from map(informed.headline, judged[:1])
    yield "The paper's claims, in this set-up:"
    yield "\n".join(
        f"- **{verdict.capitalize()}.** {'. '.join(named)}."
        for verdict in Verdict
        if len(named := claims.loc[claims["verdict"] == verdict, "paper: claim"])
    )
    if compared := shown.get("rivals"):
        yield "headline", rivals.headline_figure(compared.trials, compared.table("quality"))
        yield f"Each dot is one setting of a defence, on {subset(compared.trials)}."


def set_up(shown: Mapping[str, Results[Any]]) -> Iterator[Block]:
    yield "## Set-up and terms"
    if first := next(iter(shown.values()), None):
        yield f"Unless a section says otherwise, {first.judging()}"
        if first.setup.verifier != "ecapa":
            yield "The paper's verifier is ECAPA, which `vsmask study --verifier ecapa` takes in its place."
    yield from (TERMS, SOURCES)
