import json
from itertools import permutations

from hypothesis import given
from hypothesis import strategies as st

from loopbench.pipelines.causes import diagnose
from loopbench.pipelines.words import pipeline_headlines, pipeline_sentences
from loopbench.protocol.evidence import Drained
from loopbench.protocol.pipeline import Hazard, PipelineReading, Reference, Traits
from loopbench.report.figures.arrivals_plot import arrivals_plot, sweep_plot
from loopbench.report.figures.style import save, styled

SOURCE = list(range(12))


def reading(values, ended=True, size=1):
    batches = [len(values[start : start + size]) for start in range(0, len(values), size)]
    return PipelineReading([values] if values else [], batches, ended, seconds=2)


def judge(source, *drains, ended=True, size=1, **traits):
    evidence = Drained(
        traits=Traits(batch_size=size, **traits),
        drains=[reading(list(drain), ended, size) for drain in drains],
        references=[Reference([reading(source, ended, size)], complete=True)],
        unknown=None,
        notes=[],
    )
    return diagnose(evidence)


@given(st.permutations(SOURCE))
def test_a_permutation_is_recovered(order):
    result = judge(SOURCE, order)
    assert result.arrivals == (tuple(order),)
    assert result.max_displacement == max(abs(place - home) for place, home in enumerate(order))
    assert (result.duplicated, result.lost, result.samples_per_s) == (0, 0, 6)


@given(
    st.lists(st.integers(0, 2), min_size=2, max_size=6).filter(lambda s: s[0] != s[1]), st.data()
)
def test_equal_samples_never_overstate_the_displacement(source, data):
    order = data.draw(st.permutations(source))[: data.draw(st.integers(1, len(source)))]
    least = min(
        max(abs(place - home) for place, home in enumerate(homes))
        for homes in permutations(range(len(source)), len(order))
        if [source[home] for home in homes] == order
    )
    assert judge(source, order).max_displacement in (0, least)


def test_duplicates_and_losses_are_not_movement():
    result = judge(SOURCE, [0, 0, 1, 2, 2, 5, 6, 7, 8, 9, 10, 11])
    assert (result.max_displacement, result.duplicated, result.lost) == (0, 2, 2)
    assert "last batch" not in result.lost_reason


def test_a_sample_is_late_only_if_it_misses_its_batch():
    assert judge(SOURCE, [1, 0, *SOURCE[2:]], size=4).late == 0
    assert judge(SOURCE, [*SOURCE[1:], 0], size=4).late == 1
    assert judge(SOURCE, [0, 1, 2, *SOURCE[4:]], size=4).late == 0


def test_a_sample_that_has_not_come_at_a_stop_is_late_and_not_lost():
    result = judge(SOURCE, [1, 2, 3, 4], ended=False, size=2)
    assert (result.late, result.lost) == (1, None)


def test_only_a_short_last_batch_is_named_as_dropped():
    assert "last batch" in judge(SOURCE, SOURCE[:10], size=5, drops_remainder=True).lost_reason
    assert "last batch" not in judge(SOURCE, SOURCE[:5], size=5, drops_remainder=True).lost_reason


def test_a_stopped_drain_cannot_tell_a_duplicate_from_an_epoch():
    result = judge(SOURCE * 3, [0, 0, 1, 1], ended=False, producers=2)
    assert (result.duplicated, result.lost, result.max_displacement) == (None, None, None)
    assert result.stopped_at == 4


def test_values_from_nowhere_and_equal_values_have_no_positions():
    assert judge(SOURCE, [0, 99]).arrivals is None
    assert judge([1] * 5, [1] * 5).max_displacement is None


def test_repeatable_needs_agreement_and_nothing_left_to_luck():
    assert judge(SOURCE, SOURCE, SOURCE).repeatable is True
    assert judge(SOURCE, SOURCE, SOURCE[::-1]).repeatable is False
    assert judge(SOURCE, SOURCE).repeatable is None
    assert judge(SOURCE, SOURCE, SOURCE, hazards=[Hazard("threads", threads=4)]).repeatable is None
    assert judge(SOURCE, SOURCE, SOURCE, least_held_back=4).repeatable is None
    assert judge([0, 1], [1, 0], [1, 0], shuffles=True).repeatable is None


def test_drains_without_their_stages_get_no_cause():
    assert judge(SOURCE, SOURCE, SOURCE[::-1]).causes == ()
    assert [c.name for c in judge(SOURCE, SOURCE, SOURCE[::-1], stages=[]).causes] == ["unknown"]


def test_json_leaves_the_arrivals_out():
    found = json.loads(json.dumps(judge(SOURCE, SOURCE).to_json()))
    assert found["delivered"] == 12 and "arrivals" not in found


def test_sentences_follow_the_data():
    kept, turned = judge(SOURCE, SOURCE, SOURCE), judge(SOURCE, SOURCE[::-1], SOURCE)
    text = " ".join(pipeline_sentences([({"workers": 1}, kept), ({"workers": 8}, turned)]))
    assert "in source order with workers=1." in text
    assert "out of order with workers=8, by up to 11 places." in text
    assert "changed from one reading to the next with workers=8." in text
    assert "paired" not in text
    assert "unknown" in pipeline_sentences([({}, judge(SOURCE, [99]))])[0]


def test_the_headline_finds_the_number_of_threads_by_its_value_and_not_its_name():
    kept = judge(SOURCE, SOURCE)
    turned = judge(SOURCE, SOURCE[::-1], hazards=[Hazard("threads", threads=8)])
    assert pipeline_headlines([({"n": 1}, kept), ({"n": 8}, turned)])[0] == (
        "Samples kept their order with n=1 and moved up to 11 places with n=8."
    )
    unrelated = pipeline_headlines([({"num_threads": 1}, kept), ({"num_threads": 3}, turned)])
    assert unrelated[0].startswith("Samples arrived in source order with num_threads=1.")


def test_figures_need_known_positions(tmp_path):
    unknown = [({}, judge(SOURCE, [99]))]
    assert (arrivals_plot(unknown), sweep_plot(unknown)) == (None, None)
    swept = [({"capacity": n}, judge(SOURCE, SOURCE)) for n in (2, 8)]
    with styled():
        for stem, _, figure in (arrivals_plot(swept), sweep_plot(swept)):
            save(figure, tmp_path / f"{stem}.png")
    assert sorted(path.stem for path in tmp_path.iterdir()) == ["arrivals", "capacity"]
