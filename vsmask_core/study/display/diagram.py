"""The picture that opens the course: what the defender does, and what the attacker does."""

from itertools import pairwise

from matplotlib.figure import Figure

from vsmask_core.study.display.plots import COLOURS, GREY, new_figure

DEFENDER, ATTACKER = COLOURS[0], COLOURS[3]
#: Each box's text, centre and side.
BOXES = {
    "speech": ("Your speech\n$x$", (1, 3), DEFENDER),
    "predictor": ("Predictor\nhears the past", (3.2, 4.3), DEFENDER),
    "filter": ("Equaliser\nwith gains $\\delta$", (5.4, 3), DEFENDER),
    "published": ("What listeners\nhear: $x + \\delta$", (8.6, 3), DEFENDER),
    "encoder": ("Speaker encoder\n$E(x + \\delta)$", (8.6, 0.9), ATTACKER),
    "synthesizer": ("Synthesizer\nsays any text", (5.4, 0.9), ATTACKER),
    "verifier": ("Verifier: is the\nclone you?", (2.2, 0.9), GREY),
}
PATHS = (
    ["speech", "predictor", "filter"],
    ["speech", "filter", "published", "encoder", "synthesizer", "verifier"],
)


def threat_diagram() -> Figure:
    figure, (panel,) = new_figure(height_in=3.4)
    panel.set(xlim=(0, 10), ylim=(0, 5))
    panel.set_axis_off()
    drawn = {}
    for name, (text, centre, colour) in BOXES.items():
        box = {"boxstyle": "round,pad=0.5", "facecolor": "white", "edgecolor": colour, "linewidth": 2}
        drawn[name] = panel.text(*centre, text, ha="center", va="center", bbox=box).get_bbox_patch()
    for path in PATHS:
        for start, end in pairwise(path):
            arrow = {"arrowstyle": "-|>", "color": GREY, "patchA": drawn[start], "patchB": drawn[end]}
            panel.annotate("", BOXES[end][1], BOXES[start][1], arrowprops=arrow)
    panel.axhline(1.95, color="0.8", linestyle="--")
    panel.text(0, 4.7, "The defender", color=DEFENDER, fontweight="bold")
    panel.text(0, 1.6, "The attacker", color=ATTACKER, fontweight="bold")
    return figure
