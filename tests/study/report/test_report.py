"""The report, from the committed results and from doctored copies of them."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

from vsmask_core.study.display.plots import method_colour
from vsmask_core.study.display.words import method_words
from vsmask_core.study.experiments import cloners, verification
from vsmask_core.study.report.leftovers import leftovers
from vsmask_core.study.report.overview import EXPERIMENTS, claims_table
from vsmask_core.study.report.writing import write_report
from vsmask_core.study.running.results import read_record, read_table, write_record

REPORTS = Path(__file__).parents[3] / "reports"


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(REPORTS / "results", tmp_path / "results")
    return tmp_path


def verdicts(folder):
    return claims_table(folder, read_record(folder)).set_index("paper: claim")["verdict"]


def test_the_committed_report_is_what_its_results_give(folder):
    shutil.copytree(REPORTS / "figures", folder / "figures")
    assert write_report(folder).read_text("utf-8") == (REPORTS / "README.md").read_text("utf-8")
    assert {experiment.name for experiment in EXPERIMENTS} <= set(read_record(folder))
    page = (folder / "report.html").read_text("utf-8")
    figures = len(list(folder.glob("figures/*.png")))
    assert page.count("<img") == page.count('<img src="data:image/jpeg') == figures > 5
    assert "## Other figures" not in (folder / "README.md").read_text("utf-8")
    assert page.count('<audio controls src="data:audio/mpeg') == 4
    assert set(re.findall(r'href="#([^"]+)"', page)) == set(re.findall(r'<h2 id="([^"]+)"', page))
    assert not re.search(r"vsmask_|adain_vc|knn_|_pgd", re.sub(r"<[^>]*>", "", page))
    assert (
        page.count("<table>")
        == len(list(folder.glob("tables/*.csv")))
        == len(list(folder.glob("tables/*.tex")))
    )


@pytest.mark.parametrize(
    ("raw_passes", "passing", "stoi", "verdict"),
    [
        (True, 0, 0.85, "reproduced"),
        (True, 1, 0.85, "not reproduced"),
        (True, 0, 0.8, "not reproduced"),
        (False, 0, 0.85, "inconclusive"),
    ],
)
def test_a_claim_needs_a_threat_no_passing_clone_and_the_papers_stoi(
    folder, raw_passes, passing, stoi, verdict
):
    trials = read_table(folder, "trials")
    own = trials.query("experiment == 'cloners' and method == 'vsmask' and cloner == 'autovc'").index
    trials.loc[own, "accepted"] = [True] * passing + [False] * (len(own) - passing)
    trials.loc[trials["method"] == "raw", "accepted"] = raw_passes
    trials.to_csv(folder / "results" / "trials.csv", index=False)
    read_table(folder, "quality").assign(stoi=stoi).to_csv(folder / "results" / "quality.csv", index=False)
    assert verdicts(folder)["No AutoVC clone passes"] == verdict


@pytest.mark.parametrize(("snr_db", "verdict"), [(20, "reproduced"), (10, "inconclusive")])
def test_a_denoiser_that_failed_its_control_confirms_nothing(folder, snr_db, verdict):
    trials, quality = read_table(folder, "trials"), read_table(folder, "attack_quality")
    trials.assign(score=0.1, accepted=True).to_csv(folder / "results" / "trials.csv", index=False)
    quality["snr_db"] = quality["attack"].map({"none": 10, "denoiser": snr_db})
    quality.to_csv(folder / "results" / "attack_quality.csv", index=False)
    assert verdicts(folder)["Denoising and WaveGuard do not undo it"] == verdict


@pytest.mark.parametrize(("stoi_gap", "verdict"), [(-0.011, "not reproduced"), (-0.1, "inconclusive")])
def test_a_baselines_lead_counts_unless_its_greater_damage_could_explain_it(folder, stoi_gap, verdict):
    trials, quality = read_table(folder, "trials"), read_table(folder, "quality")
    trials["score"] = trials["method"].map({"raw": 0.4, "vsmask": 0.1}).fillna(0.0)
    quality["stoi"] = 0.87 + stoi_gap * (quality["method"] == "offline_pgd")
    trials.to_csv(folder / "results" / "trials.csv", index=False)
    quality.to_csv(folder / "results" / "quality.csv", index=False)
    assert verdicts(folder)["VSMask is about as good as offline PGD"] == verdict


@pytest.mark.parametrize(("aim", "name"), [("decoy", "vsmask_live_opposite"), ("disguise", "vsmask_live")])
def test_the_default_of_the_first_release_does_not_pass_for_todays(folder, aim, name):
    record = read_record(folder)
    record["cloners"]["default_aim"] = aim
    write_record(folder, record)
    results = cloners.EXPERIMENT.results(folder)
    assert set(results.trials["method"]) == {"raw", "vsmask", name}
    assert len(list(results.warnings())) == (aim == "decoy")


@pytest.mark.parametrize(
    ("method", "words"),
    [
        ("vsmask", "VSMask, as in the paper"),
        ("vsmask_live_quality_0.1", "VSMask Live, quality weight 0.1"),
        ("vsmask_live_opposite_6db", "VSMask Live 0.1, 6 dB"),
        ("vsmask_live_white_box (white-box)", "VSMask Live, fitted on the verifier (white-box)"),
        ("noise_gate", "noise_gate"),
    ],
)
def test_methods_are_put_in_words_but_a_readers_own_name_stays(method, words):
    assert method_words(method) == words


def test_a_method_keeps_its_colour_and_no_two_share_one():
    methods = ["raw", "noise", "random_filter", "static_filter", "periodic", "offline_pgd", "online_pgd"]
    methods += ["vsmask", "vsmask_live", "vsmask_live_opposite"]
    assert len(set(map(method_colour, methods))) == len(methods)
    assert all(method_colour(f"{method}_6db") == method_colour(method) for method in methods)


def test_what_was_not_run_is_not_tested(folder):
    assert set(claims_table(folder, [])["verdict"]) == {"not tested"}


def test_a_speakers_name_stays_text(folder):
    name = "=1+1 <b>50%_|"
    trials = read_table(folder, "trials")
    trials.assign(speaker=name).to_csv(folder / "results" / "trials.csv", index=False)
    write_report(folder)
    assert "<b>" not in (folder / "report.html").read_text("utf-8")
    assert pd.read_csv(folder / "tables" / "cloners.csv")["worst speaker"].str.startswith(f"'{name}").all()
    assert r"50\%\_" in (folder / "tables" / "cloners.tex").read_text("utf-8")


def test_rows_that_a_section_cannot_tell_apart_are_shown_on_their_own(folder):
    results, trials = verification.EXPERIMENT.results(folder), read_table(folder, "trials")
    usual, mine = len(results.trials), results.trials.head(5).assign(attack="my_attack")
    pd.concat([trials, mine]).to_csv(folder / "results" / "trials.csv", index=False)
    results = verification.EXPERIMENT.results(folder)
    assert len(results.trials) == usual
    _, (_, table) = leftovers(folder, "verification", ["trials"], results)
    assert set(table["attack"]) == {"my_attack"}


@pytest.mark.parametrize("experiment", EXPERIMENTS, ids=lambda experiment: experiment.name)
def test_a_section_needs_no_other_experiment(folder, experiment):
    write_record(folder, {experiment.name: read_record(folder)[experiment.name]})
    for path in folder.glob("results/*.csv"):
        rows = read_table(folder, path.stem, experiment.name)
        rows.to_csv(path, index=False) if len(rows) else path.unlink()
    heading, *_ = experiment.section(experiment.results(folder))
    assert heading.startswith("## ")
    assert (claims_table(folder, [experiment.name])["our figure"] != "Not run.").sum() == len(
        experiment.claims
    ) + 1
