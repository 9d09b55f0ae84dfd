import numpy as np
import pytest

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


def sequentially(rng, gains, **options):
    results = []
    for look in speedup.LOOKS:
        results += [process(rng, gains, **options) for _ in range(look - len(results))]
        if Timings(results).settled("1"):
            break
    return Timings(results)


@pytest.mark.parametrize("rounds", [1, 20])
def test_equal_settings_are_rarely_called_different(rounds):
    rng = np.random.default_rng(rounds)
    blocks = [sequentially(rng, dict.fromkeys(ARMS, 1), rounds=rounds) for _ in range(100)]
    estimates = [timings.speedup(arm, "1") for timings in blocks for arm in ARMS[1:]]
    assert np.mean([one.verdict in ("faster", "slower") for one in estimates]) <= 0.05
    assert np.mean([one.low <= 1 <= one.high for one in estimates]) >= 0.95


def test_real_differences_and_real_sameness_are_found():
    rng = np.random.default_rng(0)
    gains = {"1": 1, "2": 1.2, "4": 0.8, "10": 1}
    blocks = [sequentially(rng, gains) for _ in range(30)]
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
        np.exp(test.confidence_interval(1 - 0.05 / 3))
    )


def test_times_from_two_hosts_never_mix():
    rng = np.random.default_rng(0)
    results = [
        process(rng, {"1": 1, "2": gain}, host=host)
        for host, gain in [("a", 9), ("b", 2)]
        for _ in range(2)
    ]
    assert Timings(results).speedup("2", "1").value == pytest.approx(2, rel=0.1)


def test_other_work_is_noticed():
    rng = np.random.default_rng(0)
    assert Timings([process(rng, {"1": 1}, other_cpu_s=0.9)]).busy
    assert not Timings([process(rng, {"1": 1}, other_cpu_s=0.05)]).busy
