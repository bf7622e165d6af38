"""A run's folder: the tables, figures and record that its notebooks write."""

import platform
import secrets
import time
from dataclasses import asdict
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

from vsmask_core.method.settings import preset
from vsmask_core.shipped import WEIGHTS_DIR
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study.bench import Bench
from vsmask_core.study.cache import digest
from vsmask_core.study.corpus import load_corpus
from vsmask_core.study.plugins import load_plugins
from vsmask_core.study.running.parameters import settle
from vsmask_core.study.running.results import (
    RECORD,
    Facts,
    Setup,
    locked,
    read_record,
    replace_rows,
    require_ours,
    save_figure,
    write_record,
    write_text,
)

#: Parameters whose text names models or parts of an experiment.
#: Any other text may be a path or an address, and is not recorded.
MODEL_PARAMETERS = ("cloner", "cloners", "verifier", "against", "whisper", "rivals", "ablations")


def new_run_folder() -> Path:
    return Path("runs") / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


def default_verifier(corpus: str) -> str:
    return "demo_judge" if corpus == "demo" else "campplus"


def public_name(specs: str) -> str:
    """Comma-separated models, each folder cut to its last part: records get published, paths should not."""
    named = (spec.strip().rpartition("=") for spec in specs.split(","))
    return ",".join(
        name + sign + (Path(place).name if Path(place).expanduser().exists() else place)
        for name, sign, place in named
    )


@cache
def _installed() -> str:
    """Every other package's exact version, for `pip install -r` on any system."""
    pins = {
        # A label such as +cpu names a build that the index lacks, and CUDA's parts exist for Linux alone.
        f"{package.name}=={package.version.partition('+')[0]}"
        + '; sys_platform == "linux"' * package.name.lower().startswith(("nvidia", "cuda", "triton"))
        for package in metadata.distributions()
        if package.version and package.name != "vsmask"  # a half-removed package has no version
    }
    return "".join(f"{pin}\n" for pin in sorted(pins, key=str.lower))


def _public(parameters: dict[str, Any]) -> dict[str, Any]:
    return {
        name: public_name(value) if isinstance(value, str) else value
        for name, value in parameters.items()
        if isinstance(value, int | float) or name.endswith(MODEL_PARAMETERS)
    }


def open_folder(out_dir: str | Path) -> Path:
    """Make `out_dir`, or a new folder under `runs/`, a run's folder unless it is one."""
    folder = (Path(out_dir).expanduser() if out_dir else new_run_folder()).resolve()
    require_ours(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        # A run holds people's speech, which should not reach a repository by accident.
        (folder / ".gitignore").write_text("*\n")
    with locked(folder):
        if not (folder / RECORD).exists():
            write_record(folder, {})
    return folder


class Run:
    """A notebook's first call: checks its parameters, seeds it, loads `plugins`, and gives it a folder."""

    def __init__(self, experiment: str, out_dir: str = "", seed: int = 0, plugins: str = "") -> None:
        parameters = {}
        if shell := get_ipython():
            parameters = _public(settle(shell.user_module))
            # Our figures bypass pyplot, which is what would teach the notebook to draw them.
            select_figure_formats(shell, {"png"})
        # The arguments were read before `settle` converted the notebook's own values.
        self.experiment, self.seed, self.plugins = experiment, int(seed), load_plugins(str(plugins))
        self.folder = open_folder(str(out_dir))
        self._entry: dict[str, Any] = {
            "seed": self.seed,
            "python": platform.python_version(),
            "parameters": parameters,
        }
        self._planned: dict[str, pd.DataFrame] = {}
        self._added: dict[str, pd.DataFrame] = {}
        torch.manual_seed(self.seed)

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
        """`most_clips` and `most_speakers` narrow the study's size further, for one slow experiment."""
        speech = load_corpus(corpus, Path(corpus_folder) if corpus_folder else None)
        judge = load_encoder(verifier or default_verifier(corpus))
        bench = Bench(speech, judge, self.seed, speakers, clips, scheduler).subset(most_speakers, most_clips)
        used = [clip for role in ("defender", "test", "enrol") for clip in speech.select(role)]
        setup = Setup(
            parameters=self._entry["parameters"],
            plugins_sha256=self.plugins.sources,
            default_aim=preset().aim,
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
        self._entry |= asdict(setup)
        return bench

    def save(self, facts: Facts, **tables: pd.DataFrame) -> None:
        """Replace all that the folder holds of this experiment. Until then, its earlier results stand."""
        self._planned = tables
        names = sorted(tables | self._added)
        with locked(self.folder):
            record = read_record(self.folder)
            earlier = record.pop(self.experiment, {}).get("tables", ())
            # If the writing is cut short, the experiment counts as not run, and not as half new.
            write_record(self.folder, record)
            for name in {*earlier, *names}:
                replace_rows(self.folder, name, self.experiment, self._rows(name))
            self.record(**asdict(facts), tables=names)

    def _rows(self, name: str) -> pd.DataFrame:
        parts = [tables[name] for tables in (self._planned, self._added) if name in tables]
        # A reader may pass the notebook's rows again, with their own after them.
        return pd.concat(parts).drop_duplicates() if len(parts) > 1 else next(iter(parts), pd.DataFrame())

    def record(self, **notes: Any) -> None:
        """Add to this experiment's entry in `results/record.json`, and pin the packages beside it."""
        with locked(self.folder):
            record = read_record(self.folder)
            record[self.experiment] = record.get(self.experiment, {}) | self._entry | notes
            write_text(self.folder / "results" / "requirements.txt", _installed())
            write_record(self.folder, record)

    def save_table(self, name: str, rows: pd.DataFrame) -> None:
        """Put rows of your own in `results/<name>.csv`, in place of earlier ones, beside `save`'s."""
        self._added[name] = rows
        with locked(self.folder):
            earlier = read_record(self.folder).get(self.experiment, {}).get("tables", ())
            replace_rows(self.folder, name, self.experiment, self._rows(name))
            self.record(tables=sorted({*earlier, name}))

    def save_figure(self, name: str, figure: Figure) -> Figure:
        """Write `figures/<name>` as PNG and PDF, and return the figure for the notebook to show."""
        save_figure(self.folder, name, figure)
        return figure
