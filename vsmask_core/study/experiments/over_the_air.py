"""Over the air, in simulation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle

import pandas as pd
from matplotlib.figure import Figure

from vsmask_core.errors import VSMaskError
from vsmask_core.study.air.acoustics import DELAY_S, PASS_BAND_HZ
from vsmask_core.study.air.defences import NoisePlayback, PredictedPlayback, RoomAlone, method_name
from vsmask_core.study.air.rooms import by_room, folder_name, load_rooms, split_rooms
from vsmask_core.study.air.training import Trainer
from vsmask_core.study.cache import digest
from vsmask_core.study.defences.roster import Roster
from vsmask_core.study.display.plots import GREY, method_colour, new_figure
from vsmask_core.study.display.tables import acceptance_table, quality_table, threat_warnings
from vsmask_core.study.display.words import model_words
from vsmask_core.study.experiments.base import (
    Block,
    Claim,
    Experiment,
    Results,
    Verdict,
    names,
    paired,
    subset,
)
from vsmask_core.study.measures.statistics import acceptance
from vsmask_core.study.running.results import Facts
from vsmask_core.study.running.run import Run, public_name

#: A simulation has no absolute level. We assume conversation, about a metre from the microphone.
ASSUMED_SPEECH_DBA = 60
PAPER_DBA = 50
PAPER_LEVEL_DB = PAPER_DBA - ASSUMED_SPEECH_DBA
SOUNDS = {"noise": "white noise", "vsmask": "predicted sound"}
LEVELS_DB, DEMO_LEVELS_DB = (-20, -10, -5, 0), (-10, 0)
#: The most speakers, and clips of each.
SUBSET, DEMO_SUBSET = (4, 3), (1, 1)


@dataclass(frozen=True, kw_only=True)
class AirFacts(Facts):
    cloner: str
    #: The last part of the responses' folder, or nothing for simulated ones.
    rooms: str
    rooms_sha256: str
    training_rooms: list[str]
    test_rooms: list[str]
    levels_db: list[float]
    pass_band_hz: Sequence[int]
    delay_s: float
    steps: int
    surrogates: Sequence[str]


def victims(speakers: int, clips: int, corpus: str, full_grid: bool) -> tuple[int, int]:
    """The counts asked for, where 0 means all, cut down to the subset unless `full_grid`."""
    if full_grid:
        return speakers, clips
    most_speakers, most_clips = DEMO_SUBSET if corpus == "demo" else SUBSET
    return min(speakers or most_speakers, most_speakers), min(clips or most_clips, most_clips)


def playback_levels_db(asked: Sequence[float], corpus: str, full_grid: bool) -> list[float]:
    """The levels asked for, or else the usual ones, and always the one that stands for the paper's."""
    if not isinstance(asked, list | tuple) or not all(isinstance(level, int | float) for level in asked):
        raise VSMaskError(f"levels_db is {asked!r}. Give a list of numbers, such as [-15, 5].")
    usual = DEMO_LEVELS_DB if corpus == "demo" and not full_grid else LEVELS_DB
    return sorted({*(asked or usual), PAPER_LEVEL_DB})


class Plan:
    """The room alone, and each sound at each of `levels_db`, in rooms that the emitter never trained in."""

    def __init__(self, run: Run, rooms: str, levels_db: list[float], cloner: str, fit_steps: int) -> None:
        self.attacker, responses = run.plugins.cloner(cloner), load_rooms(rooms, run.seed)
        training_rooms, self.test_rooms = split_rooms(responses)
        trainer = Trainer(Roster().surrogates, training_rooms, fit_steps)
        self.room = RoomAlone(self.test_rooms)
        self.noise = {level: NoisePlayback(self.test_rooms, level) for level in levels_db}
        self.predicted = {level: PredictedPlayback(self.test_rooms, level, trainer) for level in levels_db}
        own = [kind(self.test_rooms, level) for kind in run.plugins.playbacks.values() for level in levels_db]
        self.defences = [self.room, *self.noise.values(), *self.predicted.values(), *own]
        self.facts = AirFacts(
            fit_steps=fit_steps,
            cloner=public_name(cloner),
            rooms=folder_name(rooms),
            rooms_sha256=digest(responses),
            training_rooms=list(by_room(training_rooms)),
            test_rooms=list(by_room(self.test_rooms)),
            levels_db=levels_db,
            pass_band_hz=PASS_BAND_HZ,
            delay_s=DELAY_S,
            steps=trainer.settings.steps,
            surrogates=[encoder.name for encoder in trainer.encoders],
        )


def _with_levels(table: pd.DataFrame) -> pd.DataFrame:
    """Add the `sound` and `level_db` that a method's name holds. Both are missing for the controls."""
    parts = table["method"].str.extract(r"^(\w+)_air_(\S+)db$")
    return table.assign(sound=parts[0], level_db=parts[1].astype(float))


def air_table(trials: pd.DataFrame, quality: pd.DataFrame) -> pd.DataFrame:
    """A row for each condition, with the quality of the recording that the cloner was given."""
    table = _with_levels(acceptance_table(trials, ["method", "condition"]))
    table = table.merge(quality_table(quality), "left", "method")
    floor = table["condition"].str.startswith("another speaker")
    table.loc[floor, ["STOI", "lowest speaker's STOI", "PESQ"]] = ""
    levels = [
        "" if pd.isna(level) else f"{level:g} dB ({ASSUMED_SPEECH_DBA + level:g} dBA)"
        for level in table["level_db"]
    ]
    table.insert(2, "playback (assumed)", levels)
    claimed = (table["sound"] == "vsmask") & (table["level_db"] == PAPER_LEVEL_DB)
    table["paper: accepted"] = claimed.map({True: "none", False: ""})
    return pd.concat([table[~floor], table[floor]], ignore_index=True).drop(
        columns=["method", "sound", "level_db"]
    )


def room_warnings(trials: pd.DataFrame) -> list[str]:
    """A sentence if the room alone already stops the cloner too often for the playback to show much."""
    in_room = trials[trials["method"] == "raw_room"].assign(method="raw")
    return [f"In the rooms, with no playback: {warning}" for warning in threat_warnings(in_room)]


def air_figure(trials: pd.DataFrame, quality: pd.DataFrame) -> Figure:
    """The clones' mean score against the playback level, and against what the playback costs in STOI."""
    scores = trials[trials["genuine"]].groupby("method")["score"].mean()
    means = _with_levels(pd.concat([scores, quality.groupby("method")["stoi"].mean()], axis=1).reset_index())
    sounds = SOUNDS | {sound: sound for sound in means["sound"].dropna() if sound not in SOUNDS}
    figure, (by_level, by_stoi) = new_figure(1, 2, height_in=3.8, sharey=True)
    for panel, axis in ((by_level, "level_db"), (by_stoi, "stoi")):
        for (sound, label), marker in zip(sounds.items(), cycle("so")):
            curve = means[means["sound"] == sound].sort_values("level_db")
            panel.plot(curve[axis], curve["score"], color=method_colour(sound), marker=marker, label=label)
        panel.axhline(scores["raw_room"], color=method_colour("raw"), label="room alone")
        panel.axhline(trials["threshold"].iloc[0], color=GREY, linestyle="--", label="threshold")
        floor = trials.loc[~trials["genuine"], "score"].mean()
        panel.axhline(floor, color=GREY, linestyle=":", label="another speaker")
    alone = means[means["method"] == "raw_room"]
    by_stoi.plot(alone["stoi"], alone["score"], color=method_colour("raw"), marker="D")
    by_level.axvline(PAPER_LEVEL_DB, color="0.88", linewidth=6, zorder=0, label=f"{PAPER_DBA} dBA (assumed)")
    by_level.set(xlabel="Playback against speech (dB, A-weighted)", ylabel="Clones' mean score")
    by_level.set_xticks(means["level_db"].dropna().unique())
    by_stoi.set_xlabel("STOI of the recording against the dry clip")
    figure.legend(*by_level.get_legend_handles_labels(), loc="outside lower center", ncols=6, fontsize=8)
    white_box = " (white-box)" * bool(trials["white_box"].any())
    figure.suptitle(f"Over the air, simulated: rooms that the fit never met{white_box}", fontsize=11)
    return figure


def verdict(trials: pd.DataFrame) -> str:
    """Our figure at the level that stands for the paper's."""
    trials = trials.query("genuine")
    method = method_name(PredictedPlayback.sound, PAPER_LEVEL_DB)
    if method not in set(trials["method"]):
        return f"Not simulated at {PAPER_LEVEL_DB} dB, which stands for {PAPER_DBA} dBA."
    rows = acceptance(trials, ["method"]).set_index("method")
    ours, alone = rows.loc[method], rows.loc[RoomAlone.name]
    label = "Simulated, white-box" if trials["white_box"].any() else "Simulated"
    return (
        f"{label}: {ours.accepted}/{ours.trials} clones pass ({ours.low:.0%} to {ours.high:.0%}) at "
        f"{PAPER_DBA} dBA if speech is {ASSUMED_SPEECH_DBA} dBA, and {alone.accepted}/{alone.trials} "
        "with the room alone."
    )


def section(results: Results[AirFacts]) -> Iterator[Block]:
    facts = results.facts
    trials, quality = results.trials, results.table("quality")
    low_hz, high_hz = facts.pass_band_hz
    source = f"the responses in `{facts.rooms}`" if facts.rooms else "simulated responses"
    yield "## Over the air (simulation)"
    yield (
        "A loudspeaker cannot filter a voice, and can only add a sound. The paper played its perturbation in "
        f"one real room, and no clone passed at {PAPER_DBA} dBA. {verdict(trials)}"
    )
    yield "over_the_air", air_figure(trials, quality)
    yield (
        f"Nothing was played or recorded. A predictor shapes noise from past speech; it passes a {low_hz} to "
        f"{high_hz} Hz loudspeaker {1000 * facts.delay_s:g} ms late, and a room, and adds to the "
        f"reverberant speech. The rooms are {source}: {names(facts.training_rooms)} for each speaker's "
        f"one fit, and {names(facts.test_rooms)} for the test. The cloner is "
        f"{model_words(facts.cloner)}, on {subset(trials)}."
    )
    yield (
        "Levels are A-weighted, against the speech at the microphone. A simulation has no dBA of its own: "
        f"those given assume speech at {ASSUMED_SPEECH_DBA} dBA. The control is the room alone, with "
        "the loudspeaker off; *No defence* is the dry clip. STOI and PESQ are against the dry clip, so they "
        "include the room's damage. The sounds are matched in level and not in STOI; the right panel "
        "compares them by STOI."
    )
    yield "over_the_air", air_table(trials, quality)
    yield from room_warnings(trials)
    at_level = trials[trials["method"].str.endswith(method_name("", PAPER_LEVEL_DB))]
    yield from paired("over_the_air", at_level, method_name(NoisePlayback.sound, PAPER_LEVEL_DB))
    yield from results.picture("over_the_air_spectrograms", "One clip: dry, in a room, and with each sound.")


def covers(trials: pd.DataFrame, facts: AirFacts) -> pd.Series:
    return (trials["attack"] == "none") & (trials["cloner"] == trials["cloner"].iloc[0])


CLAIM = Claim(
    "It works over the air",
    "Needs a real room",
    lambda results: (verdict(results.trials), Verdict.NOT_TESTED),
)
EXPERIMENT = Experiment("over_the_air", AirFacts, section, [CLAIM], covers=covers)
