"""What one rerun of a script reports."""

import textwrap

import pytest

from loopbench.execution.local import LocalWorkers
from loopbench.journal.lining_up import differences
from loopbench.journal.step_times import Rerecord
from loopbench.protocol.levers import Tolerance
from loopbench.protocol.reruns import Rerun
from loopbench.targets.opening import one_target
from loopbench.targets.reruns import rerun_script

pytestmark = pytest.mark.slow


@pytest.fixture
def rerun(command, cold):
    """Only a script that starts cold has a time limit."""

    def made(body, name="rerun", stretch=None):
        imports = "import queue, time\nimport tensorflow as tf\n"
        command.write("script.py", imports + textwrap.dedent(body))
        with LocalWorkers() as workers:
            target = one_target(command.folder / "script.py")
            asked = Rerun(seed=1, stretch=stretch)
            found = rerun_script(target, workers, command.folder / name, asked, 45)
        assert isinstance(found, Rerecord), found
        assert found.reran.ended == "finished", found.reran.error
        return found

    return made


EMPTIED = {
    "function": """
        jobs = tf.queue.FIFOQueue(3, tf.float32, shapes=[])
        jobs.enqueue(1.0)
        tf.function(lambda: jobs.dequeue())()
    """,
    "session": """
        (jobs := queue.Queue()).put(1)
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            session.run(tf.numpy_function(lambda: jobs.get(), [], tf.int64))
    """,
    "callback": """
        (jobs := queue.Queue()).put(1)
        tf.function(lambda: tf.numpy_function(lambda: jobs.get(), [], tf.int64))()
    """,
}


@pytest.mark.parametrize("name", EMPTIED)
def test_an_only_call_that_has_emptied_its_queue_is_not_waited_for(rerun, name):
    assert rerun(EMPTIED[name]).reran.warm_s is None


def test_an_only_call_is_repeated_from_the_variables_that_it_found(rerun):
    body = """
        left = tf.Variable(2)

        @tf.function
        def solve():
            while left > 0:
                tf.numpy_function(lambda: time.sleep(0.05), [], [])
                left.assign_sub(1)

        solve()
    """
    assert rerun(body).reran.warm_s >= 0.1  # it cannot sleep for less


def test_every_element_of_every_variable_is_compared(rerun):
    body = """
        table = tf.Variable(tf.ones(3 << 20), name="table")
        small = [tf.Variable(1.0, name=f"small{{n}}") for n in range(300)]
        tf.function(lambda: tf.ones(1))()
        table[1].assign({0})
        small[-1].assign({0})
    """
    first, second = (rerun(body.format(x), f"with{x}").journal for x in (1.0, 9.0))
    beyond = [d for d in differences(first, second, Tolerance()) if not d.is_tolerated]
    assert {d.gap.array.variable for d in beyond} == {"table:0", "small299:0"}


DRAINED = {
    "queue": """
        jobs = tf.queue.FIFOQueue(3, tf.float32, shapes=[])
        jobs.enqueue_many([[1.0, 2.0]])

        @tf.function
        def work():
            total = 0.0
            while jobs.size() > 0:
                total += jobs.dequeue()
            return total

        work()
    """,
    "iterator": """
        total = tf.Variable(0, dtype=tf.int64)

        @tf.function
        def work(numbers):
            for number in numbers:
                total.assign_add(number)

        work(iter(tf.data.Dataset.range(5)))
    """,
    "callback": """
        jobs = [0.1] * 3

        def work():
            while jobs:
                time.sleep(jobs.pop())
            return 0

        tf.function(lambda: tf.numpy_function(work, [], tf.int64))()
    """,
}


@pytest.mark.parametrize("name", DRAINED)
def test_a_repeat_that_finds_nothing_left_to_do_gives_no_time(rerun, name):
    assert rerun(DRAINED[name]).reran.warm_s is None


WHOLE = {
    "random": "tf.function(lambda: tf.random.normal([8]))()",
    "nested": "tf.function(lambda x: {'b': x + 1, 'a': (x, None, 3)})(tf.ones(2))",
    "overlapping": """
        tf.config.threading.set_inter_op_parallelism_threads(24)

        def wait(key):
            time.sleep(0.1)
            return key

        def ask(key):
            return tf.numpy_function(wait, [key], tf.int32, stateful=False)

        tf.function(lambda: tf.map_fn(ask, tf.range(24), parallel_iterations=24))()
    """,
    "session": """
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            x = tf.ones(2) + 1
            session.run({"b": x, "a": [tf.reduce_sum(x), x, tf.no_op()]})
    """,
}


@pytest.mark.parametrize("name", WHOLE)
def test_a_repeat_that_does_the_whole_work_is_timed(rerun, name):
    assert rerun(WHOLE[name]).reran.warm_s


def test_two_reruns_look_at_the_variables_on_the_same_side_of_an_eager_update(rerun):
    body = """
        total = tf.Variable(0.0)
        step, last = tf.function(tf.sin), tf.function(tf.cos)
        for _ in range(3):
            step(tf.ones(2))
            total.assign_add(1.0)
        last(tf.ones(2))
        last(tf.ones(2))
    """
    first = rerun(body, "first")
    second = rerun(body, "second", first.stretch)
    assert 3 in first.stretch.points
    assert differences(first.journal, second.journal, Tolerance()) == []
