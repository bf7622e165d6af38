"""A run's folder: the tables, figures and record that its notebooks write."""

import json
import platform
import secrets
import time
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd
import pooch
import torch
from IPython.core.getipython import get_ipython
from IPython.core.pylabtools import select_figure_formats
from matplotlib.figure import Figure

from vsmask_core.shipped import WEIGHTS_DIR
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.storage import atomic_path
from vsmask_core.study.bench import Bench
from vsmask_core.study.cache import digest
from vsmask_core.study.corpus import load_corpus
from vsmask_core.study.parameters import check_injected, parameter_values
from vsmask_core.study.results import FORMAT_VERSION, read_table, save_figure

#: Parameters whose text names a model. Any other text may be a path or an address, and is not recorded.
MODEL_PARAMETERS = ("cloner", "cloners", "verifier", "against", "whisper")


def new_run_folder() -> Path:
    return Path("runs") / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


def public_name(specs: str) -> str:
    """Comma-separated models, each folder cut to its last part: records get published, paths should not."""
    named = (spec.strip().rpartition("=") for spec in specs.split(","))
    return ",".join(
        name + sign + (Path(place).name if Path(place).expanduser().exists() else place)
        for name, sign, place in named
    )


@cache
def _installed() -> str:
    """Every other package's exact version, for `pip install -r`."""
    pins = {
        f"{package.name}=={package.version}\n"
        for package in metadata.distributions()
        if package.name != "vsmask"
    }
    return "".join(sorted(pins, key=str.lower))


def _public(parameters: dict[str, Any]) -> dict[str, Any]:
    return {
        name: public_name(value) if isinstance(value, str) else value
        for name, value in parameters.items()
        if isinstance(value, int | float) or name.endswith(MODEL_PARAMETERS)
    }


class Run:
    """A notebook's first call: checks its parameters, seeds it, and gives it a place to write."""

    def __init__(self, experiment: str, out_dir: str = "", seed: int = 0) -> None:
        self.parameters: dict[str, Any] = {}
        if shell := get_ipython():
            check_injected(shell.user_ns["In"])
            self.parameters = _public(parameter_values(shell.user_ns))
            # Our figures bypass pyplot, which is what would teach the notebook to draw them.
            select_figure_formats(shell, {"png"})
        self.experiment, self.seed = experiment, seed
        self.tables: list[str] = []
        self.folder = (Path(str(out_dir)).expanduser() if out_dir else new_run_folder()).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        if not any(self.folder.iterdir()):
            # A run holds people's speech, which should not reach a repository by accident.
            (self.folder / ".gitignore").write_text("*\n")
        torch.manual_seed(seed)

    def bench(
        self,
        corpus: str,
        corpus_folder: str,
        verifier: str,
        speakers: int = 0,
        clips: int = 0,
        scheduler: str = "",
        most_clips: int = 0,
        most_speakers: int = 0,
    ) -> Bench:
        """Without a `verifier`, the demo voices are judged by `demo_judge` and real speech by `ecapa`.

        `most_clips` and `most_speakers` narrow the study's size further, for one slow experiment.
        """
        speech = load_corpus(corpus, Path(str(corpus_folder)) if corpus_folder else None)
        judge = load_encoder(verifier or ("demo_judge" if corpus == "demo" else "ecapa"))
        bench = Bench(speech, judge, self.seed, speakers, clips, scheduler).subset(most_speakers, most_clips)
        used = [clip for role in ("defender", "test", "enrol") for clip in speech.select(role)]
        self.record(
            tables=[],
            corpus=speech.name,
            corpus_sha256=digest([(clip.id, clip.role, pooch.file_hash(str(clip.path))) for clip in used]),
            speakers=len(bench.speakers),
            clips=len(bench.clips),
            verifier=judge.name,
            verifier_sha256=digest(judge.state_dict()),
            threshold=bench.calibration.threshold,
            equal_error_rate=bench.calibration.equal_error_rate,
            shipped_weights_sha256={
                p.stem: pooch.file_hash(str(p)) for p in sorted(WEIGHTS_DIR.glob("*.safetensors"))
            },
        )
        return bench

    def record(self, **facts: Any) -> None:
        """Add to this experiment's entry in `results/record.json`, and pin the packages beside it."""
        path = self.folder / "results" / "record.json"
        record: dict[str, Any] = (
            json.loads(path.read_text("utf-8"))
            if path.exists()
            else {"version": FORMAT_VERSION, "experiments": {}}
        )
        entry = record["experiments"].setdefault(self.experiment, {})
        entry.update(seed=self.seed, python=platform.python_version(), parameters=self.parameters, **facts)
        with atomic_path(path.with_name("requirements.txt")) as partial:
            partial.write_text(_installed(), "utf-8")
        with atomic_path(path) as partial:
            partial.write_text(json.dumps(record, indent=1) + "\n", "utf-8")

    def save_table(self, name: str, rows: pd.DataFrame) -> None:
        """Replace this experiment's rows in `results/<name>.csv`, and keep those of the others."""
        path = self.folder / "results" / f"{name}.csv"
        rows = rows.assign(experiment=self.experiment)[
            ["experiment", *rows.columns.drop("experiment", errors="ignore")]
        ]
        if path.exists():
            earlier = read_table(self.folder, name)
            rows = pd.concat([earlier[earlier["experiment"] != self.experiment], rows])
        with atomic_path(path) as partial:
            rows.to_csv(partial, index=False, float_format="%.6g")
        self.tables.append(name)
        self.record(tables=sorted(set(self.tables)))

    def save_figure(self, name: str, figure: Figure) -> Figure:
        """Write `figures/<name>` as PNG and PDF, and return the figure for the notebook to show."""
        save_figure(self.folder, name, figure)
        return figure
