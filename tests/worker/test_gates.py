"""The gates against the real runtime, with no model to refuse an order first."""

import copy

import pytest
import tensorflow as tf

from loopbench.commands.forcing import Forcing, survey_first_call
from loopbench.logs.prints import read_calls
from loopbench.orders.events import parse_order
from loopbench.orders.model import OrderModel
from loopbench.protocol.files import EXECUTED_GRAPH_FILE, STDERR_FILE
from loopbench.worker.graphdef import gating
from loopbench.worker.graphdef.gating import GateTable


class Gated:
    def __init__(self, program):
        self.program = program
        self.survey, self.folder = survey_first_call(program)
        self.graph = self.survey.graph
        self.model = OrderModel(self.survey, (self.folder / STDERR_FILE).read_bytes())
        steps = (self.model.unrolled.steps[number] for number in self.model.steps)
        self.steps = {
            event: (step.node.name, step.iteration)
            for event, step in zip(self.model.events, steps, strict=True)
        }

    def force(self, steps, setting):
        """The call, and the labels that it printed."""
        ops = [node.name for node in self.graph.prints]
        settings = self.survey.loop_settings(setting)
        result, folder = Forcing(self.program, self.survey, self.folder, ops, settings).attempt(
            [steps]
        )
        messages = [node.message for node in self.graph.prints]
        (output,) = read_calls((folder / STDERR_FILE).read_bytes(), messages).outputs
        return result.calls[0], " ".join(record.label for record in output.records)


@pytest.mark.parametrize(
    ("name", "mode", "setting", "text"),
    [
        ("counter_tensor", "session", 4, "i i i i i x x x x x"),
        pytest.param("counter_tensor", "session", 1, "i i x x i x i x i x", marks=pytest.mark.slow),
        pytest.param(
            "counter_tensor", "session", 10, "x x i i i x i x i x", marks=pytest.mark.slow
        ),
        ("counter_tensor", "function", 10, "x i i x i x i x i x"),
        ("conditional", "session", 10, "x i i x i x i x i x i x i x i x i x i x"),
    ],
)
def test_an_order_that_the_model_forbids_stalls(open_program, name, mode, setting, text):
    gated = Gated(open_program(name, mode=mode))
    order = parse_order(text, gated.model.events)
    assert gated.model.at(setting).forbidden(order)
    call, printed = gated.force([gated.steps[event] for event in order], setting)
    assert call.stalled
    assert printed != text
    assert call.result == gated.survey.result  # once released, the call ends as usual


@pytest.mark.parametrize("threads", [1, 8])
def test_waiting_steps_hold_no_thread(open_program, threads):
    gated = Gated(open_program("printing_loops.py:wide", mode="session", threads=threads))
    backwards = [gated.steps[event] for event in reversed(gated.model.events)]
    call, _ = gated.force(backwards, 12)
    assert not call.stalled
    assert call.ran is None


def test_a_step_in_a_branch_that_is_not_taken_hands_its_turn_on(open_program):
    gated = Gated(open_program("conditional"))
    live = list(gated.steps.values())
    dead = next((node.name, (0,)) for node in gated.graph.prints if (node.name, (0,)) not in live)
    call, printed = gated.force([live[0], dead, *live[1:]], 10)
    assert not call.stalled
    assert printed == " ".join(event.label for event in gated.model.events)


def test_gates_only_add_nodes_and_control_edges(open_program):
    gated = Gated(open_program("printing_loops.py:nested_branches", mode="session"))
    graph = tf.compat.v1.GraphDef.FromString((gated.folder / EXECUTED_GRAPH_FILE).read_bytes())
    settings = gating.set_parallel_iterations(
        graph, {n.name: 3 for n in gated.graph.nodes.values() if n.enters}
    )
    before = copy.deepcopy(graph)
    ops = [node.name for node in gated.graph.prints]
    gating.add_gates(graph, GateTable(ops, list(gated.steps.values()), settings))
    for old, new in zip(before.node, graph.node, strict=False):
        added = new.input[len(old.input) :]
        assert len(added) == (old.name in ops)
        assert all(name.startswith("^") for name in added)
        del new.input[len(old.input) :]
        assert new == old
