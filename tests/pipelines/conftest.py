import pytest
import tensorflow as tf

from loopbench.pipelines.causes import diagnose
from loopbench.protocol.evidence import Drained
from loopbench.protocol.jobs import DrainJob
from loopbench.worker.pipelines.draining import drain
from loopbench.worker.pipelines.lines import noting_datasets
from loopbench.worker.pipelines.streams import feed_of
from loopbench.worker.pipelines.upstream import is_pipeline


def drained(program, eager=False, drains=2, max_batches=100):
    def build():
        with noting_datasets():
            if eager:
                tf.random.set_seed(None)
                return program(), None
            with tf.Graph().as_default() as graph:
                return program(), graph

    assert is_pipeline(*build())
    job = DrainJob(drains=drains, max_batches=max_batches)
    try:
        evidence = drain(lambda: feed_of(*build(), 4, ""), job, timeout_s=600)
    finally:
        tf.random.set_seed(None)
    return diagnose(Drained.model_validate_json(evidence.model_dump_json()))


@pytest.fixture
def measure():
    return drained
