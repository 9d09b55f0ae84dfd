import itertools

import numpy as np
import pytest

from loopbench.measure.stopping import Budget, Pairing, seconds_allowed
from loopbench.protocol.evidence import Times
from loopbench.stats import speedup
from loopbench.stats.timings import Timings

ARMS = ("1", "2", "4", "10", "32", "control")


def process(rng, gains, rounds=20, host="a", other_cpu_s=0.0):
    """A machine that drifts by tens of percent, copies that differ by luck, and heavy tails."""
    level = rng.normal(0, 0.2) + np.cumsum(rng.normal(0, 0.03, rounds * len(gains)))
    turns = np.array([rng.permutation(len(gains)) + n * len(gains) for n in range(rounds)])
    times = {}
    for column, (arm, gain) in enumerate(gains.items()):
        luck = 0.01 * rng.standard_t(3)
        calls = np.exp(level[turns[:, column], None] + luck) * (
            1 + 0.05 * rng.pareto(1.5, (rounds, 3))
        )
        times[arm] = (1e5 * calls / gain).astype(int).tolist()
    load = {"wall_s": 1.0, "other_cpu_s": other_cpu_s, "cores": 2}
    return Times(host=host, nanoseconds=times, cpu_nanoseconds={}, load=load)


def speedups(timings):
    return [timings.speedup(arm, "1") for arm in timings.arms if arm != "1"]


def goes_on(results):
    """As the engine decides it, with time to spare."""
    pairings = (Pairing(None, None, gain) for gain in speedups(Timings(results)))
    return any(seconds_allowed(pairing, Budget(1.0)) > 0 for pairing in pairings)


def sequentially(draw):
    results = [draw()]
    while goes_on(results):
        results.append(draw())
    return Timings(results)


def plain_process(rng, spreads):
    """Arms that are equally fast, each with a spread of its own."""
    times = {arm: [[int(1e7 * np.exp(rng.normal(0, spread)))]] for arm, spread in spreads.items()}
    load = {"wall_s": 1.0, "other_cpu_s": 0.0, "cores": 2}
    return Times(host="a", nanoseconds=times, cpu_nanoseconds={}, load=load)


def some_setting_differs(timings):
    settings = set(timings.arms) - {"1", "control"}
    return any(timings.speedup(arm, "1").verdict in ("faster", "slower") for arm in settings)


@pytest.mark.parametrize("rounds", [1, 20])
def test_equal_settings_are_rarely_called_different(rounds):
    rng = np.random.default_rng(rounds)
    gains = dict.fromkeys(ARMS, 1)
    blocks = [sequentially(lambda: process(rng, gains, rounds)) for _ in range(100)]
    assert np.mean([some_setting_differs(timings) for timings in blocks]) <= 0.05
    estimates = [one for timings in blocks for one in speedups(timings)]
    assert np.mean([one.low <= 1 <= one.high for one in estimates]) >= 0.95


@pytest.mark.parametrize("settings", [["10"], ["2", "4", "10", "32"]])
@pytest.mark.parametrize(
    ("usual", "noisiest"), [(0.01, 0.01), (0.05, 0.05), (0.3, 0.3), (0.005, 0.08), (0.01, 0.3)]
)
@pytest.mark.parametrize("budget_ends_at", [3, pytest.param(24, marks=pytest.mark.slow)])
def test_the_guarantee_holds_at_any_noise_and_any_budget(settings, usual, noisiest, budget_ends_at):
    rng = np.random.default_rng(0)
    spreads = dict.fromkeys(["1", "control", *settings], usual) | {"10": noisiest}
    wrong = []
    for _ in range(600 if budget_ends_at == 3 else 60):
        results = [plain_process(rng, spreads) for _ in range(3)]
        while len(results) < budget_ends_at and goes_on(results):
            results.append(plain_process(rng, spreads))
        wrong.append(some_setting_differs(Timings(results)))
    assert np.mean(wrong) <= 0.05


def test_a_quiet_machine_needs_few_processes():
    rng = np.random.default_rng(0)
    spreads = dict.fromkeys(ARMS, 0.01)
    blocks = [sequentially(lambda: plain_process(rng, spreads)) for _ in range(50)]
    assert np.mean([len(timings.results) for timings in blocks]) <= 4.5


def test_the_noise_of_two_other_arms_is_the_variance_of_their_ratio():
    ratios = [0.1, -0.2, 0.05, 0.3]
    *_, last = speedup.noise_of_others([[0] * 4, ratios, [9, -3, 0.5, 2]])
    assert last == (pytest.approx(np.var(ratios, ddof=1)), 3)


@pytest.mark.parametrize(
    ("low", "high", "settled", "vague"),
    [
        (0.94, 0.96, True, False),
        (0.92, 1.0, False, False),
        (0.96, 1.04, True, False),
        (1.8, 2.1, True, False),
        (1.1, 3, False, False),
        (1.1, 9, False, True),
        (0.61, 1.68, False, True),
    ],
)
def test_the_width_of_an_interval_decides_what_it_is_good_for(low, high, settled, vague):
    estimate = speedup.Estimate(np.sqrt(low * high), low, high, 3, 0)
    assert (estimate.is_settled, estimate.is_vague) == (settled, vague)


def test_real_differences_and_real_sameness_are_found():
    rng = np.random.default_rng(0)
    gains = {"1": 1, "2": 1.2, "4": 0.8, "10": 1}
    blocks = [sequentially(lambda: process(rng, gains)) for _ in range(30)]
    for arm, verdict in (("2", "faster"), ("4", "slower"), ("10", "same")):
        assert np.mean([timings.speedup(arm, "1").verdict == verdict for timings in blocks]) >= 0.9


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (1.06, 2, "faster"),
        (1.04, 2, "unclear"),
        (0.96, 1.04, "same"),
        (0.5, 0.95, "slower"),
        (0.9, 1, "unclear"),
        (None, None, "unclear"),
    ],
)
def test_a_verdict_needs_the_whole_interval(low, high, verdict):
    assert speedup.Estimate(1.0, low, high, 6, 0).verdict == verdict


def test_an_outlier_is_flagged_and_kept():
    estimate = speedup.speedup([0, 0.01, -0.01, 0.005, 0, 0.6], 1)
    assert (estimate.outliers, estimate.processes, estimate.verdict) == (1, 6, "unclear")
    assert estimate.value == pytest.approx(np.exp(0.605 / 6))


def test_two_runs_are_compared_with_welchs_interval():
    from scipy import stats

    before, after = [1.0, 1.1, 0.95, 1.02], [0.5, 0.56, 0.51, 0.47, 0.52, 0.5]
    test = stats.ttest_ind(np.log(before), np.log(after), equal_var=False)
    estimate = speedup.speedup_across(before, after, 1)
    assert [estimate.low, estimate.high] == pytest.approx(
        np.exp(test.confidence_interval(1 - 0.05))
    )


def test_times_from_two_hosts_never_mix():
    rng = np.random.default_rng(0)
    results = [
        process(rng, {"1": 1, "2": gain}, host=host)
        for host, gain in [("a", 9), ("b", 2)]
        for _ in range(2)
    ]
    assert Timings(results).speedup("2", "1").value == pytest.approx(2, rel=0.1)


def test_the_times_of_any_two_arms_agree_with_the_speedup_between_them():
    rng = np.random.default_rng(0)
    timings = Timings([process(rng, dict.fromkeys(ARMS, 1), rounds=3) for _ in range(4)])
    for arm, baseline in itertools.permutations(ARMS, 2):
        ratio = timings.duration(baseline).value / timings.duration(arm).value
        assert timings.speedup(arm, baseline).value == pytest.approx(ratio)


def test_other_work_is_noticed():
    rng = np.random.default_rng(0)
    assert Timings([process(rng, {"1": 1}, other_cpu_s=0.9)]).busy
    assert not Timings([process(rng, {"1": 1}, other_cpu_s=0.05)]).busy
