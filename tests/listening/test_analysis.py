import pandas as pd
import pytest
from scipy import stats

from vsmask_core.errors import VSMaskError
from vsmask_core.listening import analysis
from vsmask_core.listening.sheets import export_sheet
from vsmask_core.listening.simulation import simulated_answers
from vsmask_core.study import Run, write_report
from vsmask_core.study.experiments import listening


def answers_of(task, **by_listener):
    return pd.DataFrame(
        {"listener": listener, "task": task, "condition": "c", "answer": answer, "correct": answer}
        for listener, answers in by_listener.items()
        for answer in answers
    )


def test_exclusion_rests_on_checks_and_on_finishing():
    answers = simulated_answers(careful=3, guessing=0, unfinished=1)
    listeners = answers["listener"].unique()
    for failures, listener in enumerate(listeners[:3]):
        checks = answers.index[(answers["listener"] == listener) & (answers["role"] == "check")]
        answers.loc[checks[:failures], "correct"] = "no"
    assert list(analysis.exclusions(answers)["outcome"]) == ["kept", "kept", "failed checks", "unfinished"]
    tests = analysis.kept(answers)
    assert (set(tests["listener"]), set(tests["role"])) == (set(listeners[:2]), {"test"})
    (only,) = analysis.totals(answers[answers["listener"] == listeners[3]]).values()
    assert only.to_dict("records") == [{"outcome": "unfinished", "listeners": 1}]


def test_ratings_take_the_listener_as_the_unit():
    row = analysis.rating_table(answers_of("rating", a="23", b="33", c="34")).iloc[0]
    assert (row["rating"], row["acceptable"]) == pytest.approx((3, 5 / 6))
    # The means are 2.5, 3 and 3.5, and Student's t on two degrees of freedom is 4.303.
    assert row["rating_high"] == pytest.approx(3 + 4.303 * 0.5 / 3**0.5, abs=1e-3)
    repeated = analysis.rating_table(answers_of("rating", a="23" * 9, b="33" * 9, c="34" * 9)).iloc[0]
    bounds = ["rating_low", "acceptable_low"]
    assert list(repeated[bounds]) == pytest.approx(list(row[bounds]))


def test_abx_is_tested_exactly():
    row = analysis.abx_table(answers_of("abx", a=["yes"] * 5, b=["yes"] * 4 + ["no"])).iloc[0]
    assert (row["right"], row["p_value"]) == pytest.approx((9, 11 / 1024))


def test_unanimous_listeners_still_leave_an_interval():
    row = analysis.identity_table(
        answers_of("identity", a=["different_unsure"], b=["different_unsure"])
    ).iloc[0]
    assert (row["different"], row["clearly"]) == (1, 0)
    assert (row["different_low"], row["clearly_high"]) == pytest.approx((0.025**0.5, 1 - 0.025**0.5))


def test_listeners_needed_agrees_with_running_the_test_on_every_outcome():
    def power(n):
        passing = [k for k in range(n + 1) if stats.binomtest(k, n, alternative="greater").pvalue <= 0.05]
        return stats.binom.pmf(passing, n, 0.8).sum()

    needed = analysis.listeners_needed(0.8)
    assert power(needed - 1) < 0.8 <= min(power(n) for n in range(needed, needed + 5))
    assert analysis.listeners_needed(1.0) == 5
    for rate in (0.5, 0.501):
        with pytest.raises(VSMaskError):
            analysis.listeners_needed(rate)


@pytest.mark.parametrize("task", listening.TITLES)
def test_only_simulated_figures_say_so(task):
    totals = analysis.totals(simulated_answers(1, 0, 0))
    assert "SIMULATED" in listening.task_figure(totals, task, simulated=True).get_suptitle()
    del totals["abx_scores"]  # as in a run of the first release
    title = listening.task_figure(totals, task).get_suptitle()
    assert title.endswith("(1 listener)") and "SIMULATED" not in title


def test_the_report_shows_real_answers_until_they_are_withdrawn(make_study, take_study, tmp_path):
    sitting, run = take_study(make_study()), Run(listening.NAME, tmp_path / "run")

    def report():
        export_sheet(sitting.folder, tmp_path / "answers.csv")
        totals = analysis.totals(analysis.read_answers(tmp_path / "answers.csv"))
        listening.save(run, sitting.study.id, totals)
        return " ".join(write_report(run.folder).read_text("utf-8").split())

    page = report()
    assert "| kept | 1 |" in page
    assert "| hidden_raw | 1 | 1 | 1.00 | 0% (0% to 98%) |" in page
    assert page.count("(1 listener)](figures/listening_") == 3
    assert "## Other" not in page

    sitting.handle({"action": "withdraw"})
    assert "| withdrew | 1 | No listener was kept" in report()
    files = [path for path in run.folder.rglob("*") if path.is_file()]
    assert not [path for path in files if path.suffix in (".png", ".pdf") or b"hidden_" in path.read_bytes()]


def test_answers_to_different_sets_are_not_pooled(make_study, take_study, tmp_path):
    for seed in (0, 1):
        export_sheet(take_study(make_study(f"set{seed}", seed)).folder, tmp_path / f"{seed}.csv")
    both = tmp_path / "both.csv"
    both.write_text("".join((tmp_path / f"{seed}.csv").read_text("utf-8-sig") for seed in (0, 1)), "utf-8")
    with pytest.raises(VSMaskError, match="different stimulus sets"):
        analysis.read_answers(both)
