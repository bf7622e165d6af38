"""The published results on real speech, for a notebook to set beside its own small case."""

from itertools import islice
from typing import Any

from IPython.display import Markdown

from vsmask_core.study.experiments.base import Results
from vsmask_core.study.report.sections import finished, section
from vsmask_core.study.running.results import bundled_folder


def published(experiment: str) -> Results[Any]:
    return finished(bundled_folder("reports"))[experiment]


def published_finding(experiment: str) -> Markdown:
    """The paragraph that opens the experiment's section of the report."""
    _, finding = islice(section(published(experiment)), 2)
    return Markdown(f"> **From the published results.** {finding}")
