"""The filter and its bounds."""

from collections.abc import Iterator

from vsmask_core.study.experiments.base import Block, Experiment, Results
from vsmask_core.study.running.results import Facts


def section(results: Results[Facts]) -> Iterator[Block]:
    low_db, mid_db, high_db = results.table("bands")["bound_db"]
    yield "## The filter"
    yield (
        f"Every VSMask setting here is an equaliser whose gains change every 10 ms. With the paper's ε = 0.1 "
        f"read as {high_db:g} dB, it may boost or cut by {low_db:g} dB under 1.6 kHz, by {mid_db:g} dB up to "
        f"4 kHz, and by {high_db:g} dB above."
    )
    yield from results.picture("method_responses", "The measured responses of two filters stay in bounds.")
    yield from results.picture("method_spectrograms", "A filter mottles the speech, and leaves pauses dark.")


EXPERIMENT = Experiment("method", Facts, section)
