"""The default protection at other levels, rates and rooms, and late in a stream."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from vsmask_core.app.levelling import loudness_lufs
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.study.air.rooms import load_rooms
from vsmask_core.study.bench import RAW, Bench
from vsmask_core.study.defences import Defence, conditions
from vsmask_core.study.defences.conditions import Under
from vsmask_core.study.defences.roster import Roster
from vsmask_core.study.display.tables import (
    acceptance_table,
    rows_with,
    share_text,
    threat_warnings,
    worst_group,
)
from vsmask_core.study.display.words import method_words, model_words, recording_words
from vsmask_core.study.experiments.base import Block, Experiment, Results, scored, subset
from vsmask_core.study.running.results import Facts
from vsmask_core.study.running.run import Run


@dataclass(frozen=True, kw_only=True)
class RobustnessFacts(Facts):
    cloner: str
    #: In words, such as "12 measured responses".
    rooms: str


class Plan:
    """The default and the plugins' defences under each condition, and raw speech under it as the control."""

    def __init__(
        self, run: Run, bench: Bench, cloner: str, rooms: str, stream_minutes: int, fit_steps: int
    ) -> None:
        self.bench, self.attacker, responses = bench, run.plugins.cloner(cloner), load_rooms(rooms, run.seed)
        self.live = Roster(fit_steps).vsmask("live")
        self.defences = [self.live, *run.plugins.defences_like(bench, self.live)]
        self.conditions = [
            conditions.Condition(),
            *(conditions.Level(dbfs) for dbfs in (-45, -10)),
            conditions.AfterSilence(),
            conditions.AfterSpeech(stream_minutes),
            *(conditions.Rate(rate_hz) for rate_hz in (8_000, 44_100)),
            conditions.FittedAtRate(8_000),
            conditions.OtherRoom(list(responses.values())),
        ]
        described = f"{len(responses)} {'measured' if rooms else 'simulated'} responses"
        self.facts = RobustnessFacts(fit_steps=fit_steps, cloner=self.attacker.name, rooms=described)

    def measure(self) -> dict[str, pd.DataFrame]:
        """The tables `trials` and `loudness`."""
        trials, loudness = [], []
        for condition in self.conditions:
            raw, protected = Under(condition, None), [Under(condition, defence) for defence in self.defences]
            trials += [
                self.bench.trials(self.attacker, d).assign(recording=condition.name)
                for d in (*protected, raw)
            ]
            loudness += [
                self.bench.for_each_speaker(_loudness, d, raw).assign(recording=condition.name)
                for d in protected
            ]
        floor = self.bench.trials(self.attacker).query("not genuine")
        return {"trials": pd.concat([*trials, floor]), "loudness": pd.concat(loudness)}


def _loudness(bench: Bench, protected: Defence, raw: Defence) -> pd.DataFrame:
    """How much louder each protected clip is than the raw one, in BS.1770's loudness units."""
    rows = []
    for clip in bench.clips:
        after, before = (
            loudness_lufs(bench.protected(clip, d)[:, None].numpy(), FIT_RATE_HZ) for d in (protected, raw)
        )
        labels = {"speaker": clip.speaker, "clip": clip.id, "method": protected.name}
        rows.append(labels | {"change_lu": after - before})
    return pd.DataFrame(rows)


def robustness_table(trials: pd.DataFrame, loudness: pd.DataFrame) -> pd.DataFrame:
    """A row for each condition and defence, with the raw trials of that condition beside it."""
    own = trials[trials["genuine"]]
    is_raw = own["method"].str.startswith(f"{RAW.name}_")
    raw = acceptance_table(own[is_raw], ["recording"]).set_index("recording")[["accepted", "mean score"]]
    table = (
        raw.add_prefix("raw: ").reset_index().merge(acceptance_table(own[~is_raw], ["recording", "method"]))
    )
    changes = loudness.groupby("method")["change_lu"].agg(
        lambda lu: f"{lu.mean():+.1f} ({lu.min():+.1f} to {lu.max():+.1f})"
    )
    table["loudness change, LU"] = table["method"].map(changes)
    table["method"] = [row.method.removesuffix(f"_{row.recording}") for row in table.itertuples()]
    return table


def section(results: Results[RobustnessFacts]) -> Iterator[Block]:
    facts = results.facts
    trials = results.trials
    floor, own = trials[~trials["genuine"]], trials[trials["method"].str.startswith(results.live)]
    worst, usual = worst_group(own, ["recording"]), rows_with(own, recording=conditions.Condition.name)
    yield "## Other recording conditions"
    yield (
        f"With {method_words(results.live)} on the speech as it was recorded, {share_text(usual)} of "
        f"{model_words(facts.cloner)}'s clones pass. The worst of the {own['recording'].nunique()} "
        f"conditions is *{recording_words(worst['recording'].iloc[0])}*, with {share_text(worst)}."
    )
    yield "robustness", robustness_table(trials, results.table("loudness"))
    yield (
        f"This covers {subset(trials)}. Given another speaker's reference, {scored(floor)}. Levels are of "
        f"the clip's root mean square. The other rooms are {facts.rooms}. The loudness is that of a stream, "
        "as the mean change with its range over clips. `protect` also trims a short file to its own loudness."
    )
    if results.setup.plugins_sha256:
        yield "A plugin's defence gets each clip on its own at 16 kHz, without what came before it."
    yield from threat_warnings(trials)


def covers(trials: pd.DataFrame, facts: RobustnessFacts) -> pd.Series:
    ours = (trials["attack"] == "none") & (trials["cloner"] == facts.cloner)
    return ours & (trials["recording"].notna() | ~trials["genuine"])


EXPERIMENT = Experiment("robustness", RobustnessFacts, section, covers=covers)
