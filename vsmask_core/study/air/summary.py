"""The simulation's result rows as a table and a figure, by playback level."""

import pandas as pd
from matplotlib.figure import Figure

from vsmask_core.study.plots import COLOURS, GREY, new_figure
from vsmask_core.study.tables import acceptance_table, quality_table, threat_warnings

#: A simulation has no absolute level. We assume conversation, about a metre from the microphone.
ASSUMED_SPEECH_DBA = 60
PAPER_DBA = 50
PAPER_LEVEL_DB = PAPER_DBA - ASSUMED_SPEECH_DBA
SOUNDS = {"noise": "white noise", "vsmask": "predicted sound"}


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
    figure, (by_level, by_stoi) = new_figure(1, 2, height_in=3.8, sharey=True)
    for panel, axis in ((by_level, "level_db"), (by_stoi, "stoi")):
        for (sound, label), colour, marker in zip(SOUNDS.items(), COLOURS, "so", strict=False):
            curve = means[means["sound"] == sound].sort_values("level_db")
            panel.plot(curve[axis], curve["score"], color=colour, marker=marker, label=label)
        panel.axhline(scores["raw_room"], color=COLOURS[2], label="room alone")
        panel.axhline(trials["threshold"].iloc[0], color=GREY, linestyle="--", label="threshold")
        floor = trials.loc[~trials["genuine"], "score"].mean()
        panel.axhline(floor, color=GREY, linestyle=":", label="another speaker")
    alone = means[means["method"] == "raw_room"]
    by_stoi.plot(alone["stoi"], alone["score"], color=COLOURS[2], marker="D")
    by_level.axvline(PAPER_LEVEL_DB, color="0.88", linewidth=6, zorder=0, label=f"{PAPER_DBA} dBA (assumed)")
    by_level.set(xlabel="Playback against speech (dB, A-weighted)", ylabel="Clones' mean score")
    by_level.set_xticks(means["level_db"].dropna().unique())
    by_stoi.set_xlabel("STOI of the recording against the dry clip")
    figure.legend(*by_level.get_legend_handles_labels(), loc="outside lower center", ncols=6, fontsize=8)
    white_box = " (white-box)" * bool(trials["white_box"].any())
    figure.suptitle(f"Over the air, simulated: rooms that the fit never met{white_box}", fontsize=11)
    return figure
