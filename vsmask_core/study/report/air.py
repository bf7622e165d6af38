"""Over the air, in simulation."""

from collections.abc import Iterator
from pathlib import Path

from vsmask_core.study.air.defences import PredictedPlayback, RoomAlone, method_name
from vsmask_core.study.air.summary import (
    ASSUMED_SPEECH_DBA,
    PAPER_DBA,
    PAPER_LEVEL_DB,
    air_figure,
    air_table,
    room_warnings,
)
from vsmask_core.study.report.blocks import Block, Facts, names, setting
from vsmask_core.study.results import read_table
from vsmask_core.study.statistics import acceptance

EXPERIMENT = "over_the_air"


def verdict(folder: Path) -> str:
    """Our figure at the level that stands for the paper's."""
    trials = read_table(folder, "trials", EXPERIMENT).query("genuine")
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


def section(folder: Path, facts: Facts) -> Iterator[Block]:
    trials, quality = (read_table(folder, name, EXPERIMENT) for name in ("trials", "quality"))
    low_hz, high_hz = facts["pass_band_hz"]
    source = f"the responses in `{facts['rooms']}`" if facts["rooms"] else "simulated responses"
    yield "## Over the air (simulation)"
    yield f"{setting(facts)} Cloner `{facts['cloner']}`; see Cloners for how well it is understood."
    yield (
        f"Nothing was played or recorded. A predictor shapes noise from past speech; it passes a {low_hz} to "
        f"{high_hz} Hz loudspeaker {1000 * facts['delay_s']:g} ms late, and a room, and adds to the "
        f"reverberant speech. The rooms are {source}: {names(facts['training_rooms'])} for each speaker's "
        f"one fit, and {names(facts['test_rooms'])} for the test."
    )
    yield "over_the_air", air_figure(trials, quality)
    yield (
        "Levels are A-weighted, against the speech at the microphone. A simulation has no dBA of its own: "
        f"those given assume speech at {ASSUMED_SPEECH_DBA} dBA. `raw_room` is the control, the room with "
        "the loudspeaker off, and `raw` is the dry clip. STOI and PESQ are against the dry clip, so they "
        "include the room's damage. The sounds are matched in level and not in STOI; the right panel "
        "compares them by STOI."
    )
    yield "over_the_air", air_table(trials, quality)
    yield from room_warnings(trials)
    yield (
        f"The paper played its perturbation in one real room, and no clone passed at {PAPER_DBA} dBA. Its "
        f"predictor, cloner and verifier differ from ours. {verdict(folder)}"
    )
