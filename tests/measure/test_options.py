"""Which option goes on and which wins, on made-up evidence."""

import pytest

from loopbench.findings.tuned import tuned
from loopbench.measure.options import OptionEvidence, OptionList, trial_job
from loopbench.measure.stopping import Budget, Rounds, seconds_allowed
from loopbench.protocol.evidence import (
    ArrayName,
    BuiltLoop,
    EagerRun,
    Failed,
    Load,
    NamedGap,
    Survey,
    Times,
    Tried,
)
from loopbench.protocol.files import OPTIONS_FILE, RUN_FORMAT, write_json
from loopbench.protocol.jobs import ListJob, Setup, TimingJob
from loopbench.protocol.levers import Asked, Levers, Rewrite
from loopbench.protocol.loop_graph import Source
from loopbench.speed.options.proposals import Proposal
from loopbench.store.directory import Run
from loopbench.store.manifest import plan
from loopbench.store.writing import mark_complete
from loopbench.targets.resolving import resolve

WIDER = Levers(parallel_iterations={"while": 8})
LINE = (Source("loop.py", 3),)
INTRA, POOL = Levers(intra_threads=1), Levers(threads=1)
XLA, BATCH = Levers(rewrite=Rewrite(jit_compile=True)), Levers(rewrite=Rewrite(vectorized=LINE))
BOTH = Rewrite(vectorized=LINE, jit_compile=True)


@pytest.fixture
def made_up(tmp_path_factory):
    """Takes each option's levers and its speed-up in each round. A call as written takes 1 s."""

    def run(*options, different=(), confirming=None, second_s=1):
        folder = tmp_path_factory.mktemp("run")
        manifest = plan(resolve(["counter"]), 0, "tune").model_copy(update={"tuning": Asked()})
        write_json(folder / "manifest.json", manifest.model_dump(mode="json"))
        execution, loops = (
            EagerRun(loop=None, hidden_loop=False),
            [BuiltLoop("while", None, 1, None)],
        )
        survey = Survey(mode="function", execution=execution, loops=loops)
        write_job(folder, manifest.experiments[0].blocks[0].survey, survey)
        listed = OptionList(
            options=[
                Proposal(levers=levers, combines=len(levers.names) > 1) for levers, _ in options
            ],
            rewrites=[BATCH.rewrite, XLA.rewrite, BOTH],
        )
        Run(folder).write(OPTIONS_FILE, listed.model_dump(mode="json"))
        for number, (_, gains) in enumerate([(None, []), *options]):
            gaps = [NamedGap(array=ArrayName(), largest=1, beside=1)] if number in different else []
            tried = Tried(gaps=gaps, arrays=1, first_s=1.5, second_s=second_s, peak_bytes=1)
            write_job(folder, trial_job(number), tried)
            write_rounds(folder, "search", number, gains)
        for number, gains in (confirming or {}).items():
            write_rounds(folder, "confirm", number, gains)
        mark_complete(Run(folder))
        return OptionEvidence(Run(folder))

    return run


def write_job(run, name, result, job=None, threads=1, **levers):
    (folder := run / "jobs" / name).mkdir(parents=True, exist_ok=True)
    setup = Setup(program="p", mode=None, params={}, threads=threads, seed=0, timeout=1, **levers)
    request = {"setup": setup.model_dump(), "job": (job or ListJob()).model_dump()}
    write_json(folder / "job.json", {"format": RUN_FORMAT} | request)
    write_json(folder / "result.json", result.model_dump())


def write_rounds(run, stage, number, gains):
    """A gain of None stands for a process that failed."""
    evidence, load = OptionEvidence(Run(run)), Load(wall_s=1, other_cpu_s=0, cores=2)
    for round_, gain in enumerate(gains):
        seconds = {evidence.candidate(0): 1.0, evidence.candidate(number): 1 / (gain or 1)}
        for name, who in (("written", 0), (f"option{number}", number)):
            process = evidence.candidate(who).process
            arms = [candidate for candidate in seconds if candidate.process == process]
            if who and len(arms) > 1:
                continue
            calls = {arm.name: [[round(seconds[arm] * 1e9)]] for arm in arms}
            result = Times(nanoseconds=calls, cpu_nanoseconds={}, load=load)
            if not gain and evidence.candidate(number) in arms:
                result = Failed(error="it raised")
            job = TimingJob(
                block=process.block,
                stage=stage,
                round=round_,
                arms={arm.name: arm.parallel_iterations for arm in arms},
                keep_prints=True,
                seconds=1,
                call_s=1,
            )
            levers = {"intra_threads": process.intra_threads, "rewrite": process.rewrite}
            write_job(run, f"{name}-{stage}-{round_}", result, job, process.threads, **levers)


def numbers(evidence, candidates):
    return [n for n in evidence.options if evidence.candidate(n) in candidates]


def due(evidence, rounds):
    """The options that get another round of the search, if there is time."""
    pairings = evidence.contest.searching(Rounds(1, rounds))
    return numbers(evidence, [p.candidate for p in pairings if seconds_allowed(p, Budget(9)) > 0])


def favourite(evidence):
    return numbers(evidence, [evidence.contest.finalists[0].candidate])[0]


def run_off(evidence):
    pairings = [p for p in evidence.run_off() if seconds_allowed(p, Budget(0)) > 0]
    return numbers(evidence, [c for p in pairings for c in (p.candidate, p.baseline)])


def needs_confirming(evidence, number, has_time):
    pairing = evidence.contest.confirming(evidence.contenders[number])
    return seconds_allowed(pairing, Budget(9 if has_time else 0)) > 0


def test_clear_losers_are_dropped_early(made_up):
    assert due(made_up((INTRA, [0.5]), (POOL, [0.95]), (XLA, [1.3]), (BATCH, [])), 3) == [2, 3, 4]
    assert due(made_up((INTRA, [1.5]), (POOL, [1.0]), (XLA, [4]), (BATCH, [3])), 3) == [3, 4]
    assert due(made_up((INTRA, [0.9, 0.9]), (POOL, [1, 1, 1]), (XLA, [1, 1])), 4) == [3]


def test_a_fast_option_with_another_result_neither_wins_nor_drops_others(made_up):
    found = made_up((INTRA, [1.5]), (XLA, [9]), different=[2], confirming=None)
    assert due(found, 3) == [1, 2] and favourite(found) == 1
    answer = tuned(made_up((INTRA, [1]), (XLA, [9]), different=[2], confirming={2: [9, 9, 9]}).run)
    assert answer.best is None and "but that changes the result" in answer.summary


@pytest.mark.parametrize(
    ("together", "best", "still_open"),
    [
        ([2.1, 2.1], 1, []),
        ([2.4, 2.3], 2, []),
        ([3.5, 1.9], 1, []),
        ([2.6], 1, [1, 2]),
        ([1], 1, []),
    ],
)
def test_a_further_lever_must_earn_its_place_in_every_round(made_up, together, best, still_open):
    found = made_up((XLA, [2, 2]), (XLA.joined(INTRA), together))
    assert (favourite(found), run_off(found)) == (best, still_open)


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
    assert needs_confirming(made_up((INTRA, [2]), confirming={1: [0.9, 2.5, 1.6]}), 1, False)
    assert not needs_confirming(made_up((INTRA, [2]), confirming={1: [1.7, 2.3, 2]}), 1, False)
    assert needs_confirming(made_up((INTRA, [2]), confirming={1: [1.7, 2.3, 2]}), 1, True)


def test_a_slow_call_gets_its_first_look_from_the_trial(made_up):
    found = made_up((INTRA, []), (XLA, [10, 12.5]), second_s=None)
    assert [round(gain.value) for gain in found.contest.searched.values()] == [1, 5]
    assert due(found, 1) == [] and due(found, 4) == [2]


def test_an_option_that_only_sets_parallel_iterations_is_timed_beside_the_program(made_up):
    found = made_up((WIDER, [2, 2]), confirming={1: [2, 2.01, 1.99]})
    assert found.candidate(1).process == found.candidate(0).process
    assert tuned(found.run).best.speedup == pytest.approx(2, abs=0.01)


def test_a_process_that_fails_is_laid_on_the_option_and_not_on_the_program(made_up):
    found = made_up((WIDER, [2, None]))
    assert (found.failure(0), found.failure(1).error) == (None, "it raised")
    assert tuned(found.run).options[0].status == "failed"
