"""The body of the report: each experiment's section, with its warnings, its size and its command."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from vsmask_core.study.experiments import listening, outside
from vsmask_core.study.experiments.base import Block, Experiment, Results
from vsmask_core.study.report.leftovers import leftovers
from vsmask_core.study.report.overview import EXPERIMENTS
from vsmask_core.study.running.parameters import DEFAULTS
from vsmask_core.study.running.results import read_record
from vsmask_core.study.running.run import default_verifier


def finished(folder: Path) -> dict[str, Results[Any]]:
    """The results of each experiment that the folder holds, by name, in the report's order."""
    systems = [name for name in read_record(folder) if name.startswith(outside.EXPERIMENT.name)]
    named = ((name, _experiment(name).results(folder, name)) for name in [*_BY_NAME, *systems])
    return {name: results for name, results in named if results}


_BY_NAME = {experiment.name: experiment for experiment in EXPERIMENTS}


def _experiment(name: str) -> Experiment[Any]:
    return _BY_NAME.get(name, outside.EXPERIMENT)


def section(results: Results[Any]) -> Iterator[Block]:
    """An experiment's own blocks, with any warnings after its finding."""
    blocks = _experiment(results.name).section(results)
    yield next(blocks)
    yield " ".join([str(next(blocks)), *results.warnings()])
    yield from blocks


def _command(results: Results[Any]) -> str:
    setup = results.setup
    words = ["vsmask", "demo" if setup.corpus == "demo" else "study", "--only", results.name]
    if setup.corpus not in ("demo", "librispeech"):
        words += ["--corpus", "vctk" if setup.corpus == "vctk" else "folder", "--folder", "DIR"]
    if setup.verifier != default_verifier(setup.corpus):
        words += [*(["-p", "verifier"] if setup.corpus == "demo" else ["--verifier"]), setup.verifier]
    for name, usual in DEFAULTS[words[1]].items():
        if (given := setup.parameters.get(name, usual)) != usual:
            words += ["-p", name, str(given)]
    return shlex.join(words)


def _unshown(experiment: str, tables: list[str]) -> list[str]:
    return [name for name in tables if experiment != listening.NAME or not name.startswith(listening.PREFIX)]


def sections(folder: Path, shown: Mapping[str, Results[Any]]) -> Iterator[Block]:
    usual = next((results.judging() for results in shown.values()), "")
    for name, results in shown.items():
        yield from section(results)
        if results.judging() != usual:
            yield f"In this section, {results.judging()}"
        if name in _BY_NAME:
            yield f"To compute this section again: `{_command(results)}`"
    yield from listening.section(folder)
    if others := [
        block
        for name, entry in read_record(folder).items()
        for block in leftovers(folder, name, _unshown(name, entry.get("tables", [])), shown.get(name))
    ]:
        yield from ("## Other results", *others)


def other_figures(folder: Path, markdown: str) -> Iterator[Block]:
    """Those of the folder's figures that `markdown` does not show."""
    links = {path.stem: f"(figures/{quote(path.name)})" for path in sorted(folder.glob("figures/[!.]*.png"))}
    if unshown := [f"![`{name}`]{link}" for name, link in links.items() if link not in markdown]:
        yield from ("## Other figures", *unshown)
