"""`vsmask compare`, on doctored copies of the committed results."""

import shutil

import numpy as np
import pytest

from vsmask_core.cli import main
from vsmask_core.errors import VSMaskError
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study import Bench, Run
from vsmask_core.study.corpus import demo_voices
from vsmask_core.study.experiments import ablations
from vsmask_core.study.report.comparing import compare
from vsmask_core.study.report.publishing import publish
from vsmask_core.study.running.outputs import OUTPUTS
from vsmask_core.study.running.results import bundled_folder, read_record, read_table, write_record

REPORTS = bundled_folder("reports")
DEFAULT = "experiment == 'rivals' and method == 'vsmask_live'"


@pytest.fixture
def run(tmp_path):
    shutil.copytree(REPORTS / "results", tmp_path / "results")
    return tmp_path


def keep(run, experiment):
    write_record(run, {experiment: read_record(run)[experiment]})


def doctor(run, table, query, column, change):
    rows = read_table(run, table)
    chosen = rows.query(query).index
    assert len(chosen)
    rows.loc[chosen, column] = change(rows.loc[chosen, column])
    rows.to_csv(run / "results" / f"{table}.csv", index=False)


def test_rounding_is_no_difference_and_every_figure_with_rows_is_compared(run):
    noise = np.random.default_rng(0).normal
    doctor(run, "trials", "score == score", "score", lambda scores: scores + noise(0, 0.002, len(scores)))
    comparisons = compare(run, REPORTS)
    assert [each.differences for each in comparisons if each.differences] == []
    compared = {name for each in comparisons for name in each.names}
    assert compared == {name for name, output in OUTPUTS.items() if not output.is_picture}


@pytest.mark.parametrize(
    ("table", "query", "column", "change", "said"),
    [
        ("trials", f"{DEFAULT} and attack == 'refit'", "score", lambda s: s + 0.1, "mean score"),
        ("trials", "experiment == 'rivals' and method == 'raw'", "score", lambda s: s - 0.03, "mean score"),
        ("trials", f"{DEFAULT} and attack == 'none'", "accepted", lambda s: True, "accepted against"),
        ("trials", f"{DEFAULT} and attack == 'refit'", "attack", lambda s: "another", "missing"),
        ("quality", DEFAULT, "stoi", lambda s: s + 0.05, "mean stoi"),
        ("quality", DEFAULT, "stoi", lambda s: np.nan, "no stoi"),
    ],
)
def test_a_real_difference_is_named_and_sets_the_status(run, capsys, table, query, column, change, said):
    keep(run, "rivals")
    doctor(run, table, query, column, change)
    assert main(["compare", str(run)]) == 1
    printed = capsys.readouterr().out
    assert printed.startswith("DIFFERS  headline") and said in printed


@pytest.mark.parametrize(
    ("experiment", "table", "query", "column", "change"),
    [
        ("attacks", "trials", "method == 'vsmask_live'", "score", lambda s: s + 0.05),
        ("attacks", "checks", "rounds > 0", "refit_score", lambda s: s + 0.2),
        ("real_time", "timing", "look_ahead_ms == 0", "look_ahead_ms", lambda s: s + 1),
        ("ablations", "trials", "ablation == 'control'", "score", lambda s: s - 0.1),
    ],
)
def test_what_a_claim_rests_on_is_compared(run, experiment, table, query, column, change):
    keep(run, experiment)
    doctor(run, table, query, column, change)
    assert compare(run, REPORTS)[0].differences


def test_another_versions_default_is_skipped_and_not_said_to_agree(run, capsys):
    record = read_record(run)
    write_record(run, {"attacks": record["attacks"] | {"default_aim": "decoy"}, "rivals": record["rivals"]})
    assert main(["compare", str(run)]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == ["agrees", "skipped"]


def test_one_ablation_is_compared_alone(run):
    keep(run, "ablations")
    rows = read_table(run, "trials").query("ablation in ('control', 'gap')")
    rows.to_csv(run / "results" / "trials.csv", index=False)
    assert compare(run, REPORTS) == [(["ablation_gap"], [])]


def test_one_ablation_does_not_replace_them_all(run, tmp_path_factory):
    keep(run, "ablations")
    bench = Bench(demo_voices(), load_encoder("demo_judge"), speakers=1, clips=1)
    plan = ablations.Plan(Run("ablations", str(run)), bench, bench, "adain_vc", "adain_vc", 1)
    with pytest.raises(VSMaskError, match=r"would be lost: .*curves"):
        plan.run_all(bench, "adain_vc", "", 1, only="gap")
    whole = shutil.copytree(run, tmp_path_factory.mktemp("published") / "reports")
    doctor(run, "trials", "ablation == 'gap'", "ablation", lambda _: "control")
    with pytest.raises(VSMaskError, match="lacks gap"):
        publish(run, whole)


def test_another_verifier_is_a_difference(run, capsys):
    keep(run, "rivals")
    assert main(["compare", str(run)]) == 0
    write_record(run, {"rivals": read_record(run)["rivals"] | {"verifier_sha256": "0"}})
    assert main(["compare", str(run)]) == 1
    assert "verifier_sha256" in capsys.readouterr().out


def test_comparing_nothing_is_no_success(run, capsys):
    write_record(run, {})
    assert main(["compare", str(run)]) == 1 == main(["compare", str(REPORTS)])
    assert "Nothing was compared" in capsys.readouterr().err
