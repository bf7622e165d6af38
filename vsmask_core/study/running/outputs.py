"""The report's figures and tables by name: which notebook computes each, and about how long that takes."""

from difflib import get_close_matches
from pathlib import PurePath
from typing import NamedTuple

import pandas as pd

from vsmask_core.errors import VSMaskError

#: Rough minutes of one core without bfloat16, from an empty cache: in the study, and in the demo.
NOTEBOOK_MINUTES = {
    "method": (1, 0.5),
    "training": (4, 1),
    "verification": (110, 3),
    "cloners": (80, 1.5),
    "transfer": (60, 1.5),
    "attacks": (180, 3),
    "ablations": (180, 4),
    "perceptibility": (45, 1),
    "over_the_air": (25, 1.5),
    "real_time": (8, 1),
    "robustness": (25, 1),
    "listening_lab": (1, 0.5),
    "listening_study": (30, 1),
    "listening_analysis": (0.5, 0.5),
    "rivals": (100, 3),
}


class Output(NamedTuple):
    notebook: str
    minutes: float
    #: The one ablation that it needs.
    ablation: str = ""
    #: Drawn from speech by the notebook, which can stop there. No table holds what it shows.
    is_picture: bool = False


def _whole(notebook: str, names: str) -> dict[str, Output]:
    return dict.fromkeys(names.split(), Output(notebook, NOTEBOOK_MINUTES[notebook][0]))


def _pictures(notebook: str, minutes: float, names: str) -> dict[str, Output]:
    return dict.fromkeys(names.split(), Output(notebook, minutes, is_picture=True))


#: A figure and a table may share a name. A table `NAME_paired` comes with `NAME`.
OUTPUTS = {
    **_whole("rivals", "headline rivals rivals_attacks"),
    **_pictures("method", 1, "method_spectrograms method_responses"),
    **_pictures("training", 4, "training_loss training_gains"),
    **_whole("training", "encoders"),
    **_whole("verification", "verification verification_by_sex verification_unseen pgd_convergence"),
    **_whole("cloners", "cloners cloners_by_victims cloners_words"),
    **_pictures("cloners", 5, "cloners_spectrograms"),
    **_whole("transfer", "transfer second_verifier"),
    **_whole("attacks", "attacks informed_attacks worst_case worst_case_cost checks"),
    **_pictures("attacks", 5, "attacks_denoiser attacks_purifier"),
    "curves": Output("ablations", 120, "curves"),
    "paper_strength": Output("ablations", 8, "strength"),
    "what_it_takes": Output("ablations", 20, "what_it_takes"),
    "header": Output("ablations", 4, "header"),
    "ablation_bands": Output("ablations", 4, "bands"),
    "ablation_lambda": Output("ablations", 6, "lambda"),
    "ablation_gap": Output("ablations", 8, "gap"),
    "ablation_speech": Output("ablations", 55, "speech"),
    "ablation_against": Output("ablations", 20, "against"),
    **_whole("perceptibility", "perceptibility embedding_map"),
    **_pictures("perceptibility", 35, "perceptibility_spectrograms"),
    **_whole("over_the_air", "over_the_air"),
    **_pictures("over_the_air", 2, "over_the_air_spectrograms"),
    **_whole("real_time", "real_time"),
    **_whole("robustness", "robustness"),
}


def find_output(name: str) -> Output:
    """`name` may also be the path of its file, as in reports/figures/headline.png."""
    stem = PurePath(name).stem.removesuffix("_paired").removesuffix("_at_published_threshold")
    if stem == "claims":
        raise VSMaskError("The table of claims needs every experiment. Leave --figure out.")
    if stem not in OUTPUTS:
        hint = "".join(f" Did you mean {match}?" for match in get_close_matches(stem, OUTPUTS, 1))
        raise VSMaskError(f"There is no figure or table {name!r}.{hint} `vsmask study --list` names them.")
    return OUTPUTS[stem]


def listing() -> str:
    rows = [(name, output.notebook, output.minutes) for name, output in OUTPUTS.items()]
    table = pd.DataFrame(rows, columns=["figure or table", "notebook", "minutes of one core, about"])
    return table.to_markdown(index=False, tablefmt="simple")
