"""Which option goes on and which wins, on made-up evidence."""

import pytest

from loopbench.findings.tuned import tuned
from loopbench.protocol.evidence import EagerRun, Gap, Load, Survey, Times, Tried
from loopbench.protocol.files import write_json
from loopbench.protocol.levers import Asked, Levers, Rewrite
from loopbench.protocol.loop_graph import Source
from loopbench.speed.options import contest
from loopbench.speed.options.contest import Contest, Field
from loopbench.speed.options.proposals import Proposal
from loopbench.store.directory import Run
from loopbench.store.manifest import plan
from loopbench.store.writing import mark_complete
from loopbench.targets.resolving import resolve

LINE = (Source("loop.py", 3),)
INTRA, POOL = Levers(intra_threads=1), Levers(threads=1)
XLA, BATCH = Levers(rewrite=Rewrite(jit_compile=True)), Levers(rewrite=Rewrite(vectorized=LINE))
BOTH = Rewrite(vectorized=LINE, jit_compile=True)


@pytest.fixture
def made_up(tmp_path):
    """Takes each option's levers and its speed-up in each round. A call as written takes 1 s."""

    def job(name, result):
        (folder := tmp_path / "jobs" / name).mkdir(parents=True, exist_ok=True)
        write_json(folder / "result.json", result.model_dump())

    def timed(stage, number, gains):
        load = Load(wall_s=1, other_cpu_s=0, cores=2)
        for round_, gain in enumerate(gains):
            for who, seconds in ((0, 1.0), (number, 1 / gain)):
                calls = {contest.ARM: [[round(seconds * 1e9)]]}
                times = Times(nanoseconds=calls, cpu_nanoseconds={}, load=load)
                job(contest.timing_job(stage, round_, who), times)

    def run(*options, different=(), confirming=None, second_s=1):
        manifest = plan(resolve(["counter"]), 0, "tune").model_copy(update={"tuning": Asked()})
        write_json(tmp_path / "manifest.json", manifest.model_dump(mode="json"))
        survey = Survey(mode="function", execution=EagerRun(loop=None, hidden_loop=False))
        job(manifest.experiments[0].blocks[0].survey, survey)
        field = Field(
            cause="too_cheap",
            threads=2,
            intra_threads=2,
            options=[
                Proposal(levers=levers, combines=len(levers.names) > 1) for levers, _ in options
            ],
            rewrites=[BATCH.rewrite, XLA.rewrite, BOTH],
            finalists=list(confirming or ()),
        )
        write_json(tmp_path / contest.FIELD_FILE, field.model_dump(mode="json"))
        for number, (_, gains) in enumerate([(None, []), *options]):
            gaps = [Gap(name="x", tolerated=False, largest=1, beside=1)] * (number in different)
            tried = Tried(gaps=gaps, arrays=1, first_s=1.5, second_s=second_s, peak_bytes=1)
            job(contest.trial_job(number), tried)
            timed("search", number, gains)
        for number, gains in (confirming or {}).items():
            timed("confirm", number, gains)
        mark_complete(Run(tmp_path))
        return Contest(Run(tmp_path))

    return run


def test_clear_losers_are_dropped_early(made_up):
    assert made_up((INTRA, [0.5]), (POOL, [0.95]), (XLA, [1.3]), (BATCH, [])).due(3) == [2, 3, 4]
    assert made_up((INTRA, [1.5]), (POOL, [1.0]), (XLA, [4]), (BATCH, [3])).due(3) == [3, 4]
    assert made_up((INTRA, [0.9, 0.9]), (POOL, [1, 1, 1]), (XLA, [1, 1])).due(4) == [3]


def test_a_fast_option_with_another_result_neither_wins_nor_drops_others(made_up):
    found = made_up((INTRA, [1.5]), (XLA, [9]), different=[2], confirming=None)
    assert found.due(3) == [1, 2] and found.favourite() == 1
    answer = tuned(made_up((INTRA, [1]), (XLA, [9]), different=[2], confirming={2: [9, 9, 9]}).run)
    assert answer.best is None and "but that changes the result" in answer.summary


@pytest.mark.parametrize(
    ("together", "favourite", "run_off"),
    [
        ([2.1, 2.1], 1, []),
        ([2.4, 2.3], 2, []),
        ([3.5, 1.9], 1, []),
        ([2.6], 1, [1, 2]),
        ([1], 1, []),
    ],
)
def test_a_further_lever_must_earn_its_place_in_every_round(made_up, together, favourite, run_off):
    found = made_up((XLA, [2, 2]), (XLA.joined(INTRA), together))
    assert (found.favourite(), found.run_off()) == (favourite, run_off)


def test_the_leader_is_joined_with_what_else_gained(made_up):
    found = made_up((BATCH, [5]), (XLA, [2]), (INTRA, [0.9]), (POOL, [0.9]))
    assert list(found.combinations()) == [Levers(rewrite=BOTH), BATCH.joined(INTRA)]


def test_the_figure_reported_is_that_of_the_fresh_processes(made_up):
    answer = tuned(made_up((INTRA, [3, 3, 3]), confirming={1: [1.9, 2.0, 2.1]}).run)
    assert answer.best.confirmed and answer.best.speedup == pytest.approx(2, abs=0.01)
    assert answer.best.low < 2 < answer.best.high < 3
    assert answer.summary.startswith("Now 1 s a call. With 1 intra-op thread: 500 ms, 2.00x faster")


@pytest.mark.parametrize("fresh", [[1.0, 1.02, 0.99], [0.8, 2.5, 1.4], [2, 2]])
def test_a_gain_that_fresh_processes_do_not_bear_out_is_not_advised(made_up, fresh):
    answer = tuned(made_up((INTRA, [2, 2, 2]), confirming={1: fresh}).run)
    assert answer.best is None and "Leave it as it is" in answer.summary


def test_a_large_unclear_gain_is_followed_up_after_the_time_is_out(made_up):
    assert made_up((INTRA, [2]), confirming={1: [0.9, 2.5, 1.6]}).needs_confirming(1, False)
    assert not made_up((INTRA, [2]), confirming={1: [1.7, 2.3, 2]}).needs_confirming(1, False)
    assert made_up((INTRA, [2]), confirming={1: [1.7, 2.3, 2]}).needs_confirming(1, True)


def test_a_slow_call_gets_its_first_look_from_the_trial(made_up):
    found = made_up((INTRA, []), (XLA, [10, 10]), second_s=None)
    assert {n: round(gain.value) for n, gain in found.searched.items()} == {1: 1, 2: 15}
    assert found.due(1) == [] and found.due(4) == [2]
