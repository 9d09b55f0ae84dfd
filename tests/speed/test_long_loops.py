"""The model of a long call, which rests on its first iterations, and what is planned from it."""

import dataclasses
import json
from pathlib import Path

import pytest

import loopbench
from loopbench.graph import lengths
from loopbench.graph.unrolled import Executions
from loopbench.measure.planning import plans, shortest_copy
from loopbench.measure.sweep import choose_sweep
from loopbench.protocol.evidence import Trace
from loopbench.protocol.extent import Extent, Trips
from loopbench.protocol.jobs import SurveyJob
from loopbench.speed.causes.diagnosis import diagnose, is_settled
from loopbench.speed.predict.prediction import Model
from loopbench.speed.settings import OwnSettings, PoolTimes

FILE = Path(__file__).parent.parent / "programs" / "long_loops.py"
JOB = SurveyJob(measure_costs=True)


@pytest.fixture(scope="module")
def opened(open_program):
    return lambda name, **params: open_program(f"{FILE}:{name}", mode="function", params=params)


def surveyed(program):
    return program.survey(JOB, lengths.cut_for(program.extent))[0]


def with_fixed_costs(survey):
    """Every callback waits 5 ms and every other op takes 1 µs, whatever the machine did."""
    run = survey.execution
    Executions(run.graph, trace := run.traces[0])
    taken = [5_000_000 if "PyFunc" in run.graph.nodes[n].op else 1000 for n, _ in trace.rows()]
    starts = [sum(taken[:row]) for row in range(len(taken))]
    fixed = {"start": starts, "duration": taken, "wall_s": sum(taken) / 1e9, "cpu_s": 0.0}
    waiting = {"cpu": 0.0, "locked": 0.0, "cores": 0.0, "seconds": 1e9}
    callbacks = {name: use.model_copy(update=waiting) for name, use in run.callbacks.items()}
    changed = {"traces": [Trace(**vars(trace) | fixed)], "callbacks": callbacks}
    run = run.model_copy(update=changed | {"unprofiled": None, "load": None})
    extent = dataclasses.replace(survey.extent, slices=[], looping_s=1e3)
    return survey.model_copy(update={"execution": run, "extent": extent})


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("waits", {"n": 48, "each": 0.001}),
        ("chain", {"n": 40}),
        pytest.param("partly_carried", {"n": 48}, marks=pytest.mark.slow),
        pytest.param("nested", {"n": 12, "inner": 10}, marks=pytest.mark.slow),
        pytest.param("inner_parallel", {"n": 10, "inner": 12}, marks=pytest.mark.slow),
    ],
)
def test_the_steady_state_agrees_with_the_unrolled_call(opened, name, params):
    program = opened(name, **params)
    whole, *shortened = (
        Model(with_fixed_costs(program.survey(JOB, iterations)[0]), 2)
        for iterations in (None, 4, 8)
    )
    for model in shortened:
        assert len(model.unrolled.steps) < len(whole.unrolled.steps)
        for window, threads in ((1, 1), (2, 16), (4, 16), (16, 16), (16, 2), (64, 64)):
            expected = whole.seconds(whole.at(window), threads)
            assert model.seconds(model.at(window), threads) == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize(
    ("mode", "v1"), [("function", False), ("session", False), ("session", True)]
)
def test_the_first_call_counts_every_loop(open_program, mode, v1):
    def counts(name, **params):
        extent = open_program(f"{FILE}:{name}", mode=mode, params=params | {"v1": v1}).extent
        return sorted((trips.iterations, trips.entries) for trips in extent.loops.values())

    assert counts("nested", n=3, inner=5) == [(3, 1), (15, 3)]
    assert counts("with_gradient", n=700) == [(700, 1), (700, 1)]


@pytest.mark.slow
def test_a_trace_is_no_larger_for_a_longer_loop(opened):
    surveys = [surveyed(opened("pure", n=n)) for n in (5_000, 100_000)]
    short, long = (len(survey.execution.traces[0].op) for survey in surveys)
    assert long <= short
    (loop,) = diagnose(surveys[1], Model(surveys[1], 2), [1, 16], PoolTimes(16)).loops
    assert (loop.cause, loop.iterations) == ("too_cheap", 100_000)


@pytest.mark.slow
def test_work_that_only_later_iterations_do_decides_the_cause(opened):
    survey = surveyed(opened("slows_down"))
    model = Model(survey, 2)
    found = diagnose(survey, model, [1, 16], PoolTimes(16))
    assert survey.cut.iterations < 750 and model.drifts
    assert found.cause == "carried_dependency"
    assert model.seconds(model.at(1), 1) > 0.5 * 750 * 0.003
    assert shortest_copy(model, [1, 16], 16) is None


@pytest.mark.slow
def test_a_chain_gets_one_comparison_and_a_slow_call_a_shorter_copy(opened):
    chain = with_fixed_costs(opened("chain", n=40).survey(JOB, 8)[0])
    assert is_settled(Model(chain, 2))
    sweep = choose_sweep(chain, Model(chain, 2), 2, OwnSettings.of(chain, 2), settled=True)
    assert (sweep.arms(), sweep.purpose) == ({sweep.threads: [1, 16, {}]}, "check")

    free = with_fixed_costs(opened("waits", n=2000, each=0.0).survey(JOB, 16)[0])
    model = Model(free, 2)
    assert not is_settled(model)
    whole, *others = plans(
        free, model, choose_sweep(free, model, 2, OwnSettings.of(free, 2)), may_trim=True
    )
    assert whole.shortened is None and whole.sweep.purpose == "search"
    assert others[-1].least_s(0, 0) < whole.least_s(0, 0) / 10
    assert 8 * 14 <= others[-1].shortened.iterations < 2000


def test_a_call_that_was_seen_to_end_is_waited_for():
    slow = Extent(20, 19, 2, {"while": Trips(40, 1, 20)})
    assert lengths.patience(60, slow) >= 10 * 39
    assert lengths.patience(3, Extent(0.1, 0.05, 2)) == lengths.patience(3, None) == 3
    assert lengths.cut_for(slow) == 2
    assert lengths.cut_for(slow, exact=True) is None


@pytest.mark.slow
def test_explain_says_what_it_timed_and_the_report_says_it_again(tmp_path):
    answer = loopbench.explain(
        f"{FILE}:waits",
        out=tmp_path / "run",
        mode="function",
        params={"n": 3000, "each": 0.003},
        parallel_iterations=[4],
        threads=[4],
        budget=0.1,
    )
    basis = answer.basis
    assert (basis.timed, answer.loops[0].iterations) == ("shortened", 3000)
    assert basis.traced_iterations < 3000 and basis.timed_iterations < 3000
    assert answer.settings[0].seconds > 3000 * 0.003 / 2  # scaled up to the whole call
    assert answer.peak_bytes == {}
    assert json.loads(json.dumps(answer.to_json()))["basis"]["timed"] == "shortened"
    (tmp_path / "run" / "report.html").unlink()
    loopbench.write_report(tmp_path / "run")
    page = (tmp_path / "run" / "report.html").read_text()
    assert basis.says.replace("'", "&#39;") in page
    assert f"the first {basis.traced_iterations} iterations of a call" in page
    assert "one traced call" not in page


@pytest.mark.slow
def test_run_gives_a_long_loop_its_whole_result_and_a_timeline_of_a_slice(command):
    flags = ("--mode", "function", "--param", "n=30000", "-p", "1,4", "--budget", 0, "--calls", 1)
    found = command.json("run", f"{FILE}:ordered_updates", *flags, "--out", "run")
    assert [one["results"] for one in found["settings"]] == [[59996.0]] * 2
    assert not found["problems"]
    assert "runs 30,000 iterations" in " ".join(found["warnings"])
    assert any("timeline" in file.name for file in (command.folder / "run" / "plots").iterdir())


@pytest.mark.slow
def test_orders_of_a_long_call_are_not_counted_from_its_start(command):
    found = command.json("orders", "conditional", "--param", "n=100000", "--mode", "session")
    assert found["allowed"] is None
    assert "400,000" in found["unknown"]


def test_the_loops_time_includes_the_iterations_that_the_condition_ran_ahead_of(opened):
    extent = opened("waits", n=4, each=0.1).extent
    assert extent.looping_s >= 0.09 * 4 / min(4, extent.threads)
