"""Every figure at which an answer turns, with its unit and its reason.

Limits on size or time stand beside the code that they protect. A share runs from 0 to 1, and a
ratio is of two times. Those that concern cores were set on a machine with two.
"""

# Is it a gain?
ALPHA = 0.05  # the chance of calling two equal settings different
MARGIN = 1.05  # ratio; nobody edits a program for less, and two copies of one differ by nearly this
LIKELY_GAIN = 1.25  # ratio; worth acting on although its interval still reaches the margin
OVERRULING_GAIN = 1.3  # ratio; a clear one this large outweighs a trace that predicts none
BEYOND_NOISE = 1.6  # ratio; a cheap loop can show less by chance, so this needs no interval
NO_GAIN = 1.12  # ratio; below it a loop that should overlap is taken not to
OUTLIER_DEVIATIONS = 5.0  # robust standard deviations; chance almost never puts a process further

# How well is a speed-up known? Each is the ratio of an interval's upper end to its middle.
PRECISE = 1.03  # more processes would change nobody's mind, whatever the verdict
PRECISE_IF_CLEAR = 1.1  # enough for a gain or loss that is beyond doubt
USABLE = 1.15  # `explain` overruns its usual budget to get this far
VAGUE = 1.25  # an unclear one this wide fits a loss as well as a gain worth acting on
VAGUE_IF_CLEAR = 2.0  # the direction is known, but the figure is not

# Can the measurement be trusted?
BUSY_CORES = 0.3  # cores held by other processes; an idle machine's own services use less
BUSY_SHARE = 1 / 8  # of the cores; on a large machine a little other work is in nobody's way
DELAYED_SHARE = 0.1  # of a timing spent in containing it; less cannot turn a verdict
COPY_TOLERANCE = 1.5  # ratio of a copy to the untouched program; a few calls can differ by less
COPY_SLACK_S = 0.001  # seconds; calling a copy costs a little more, whatever the program
DISAGREEMENT = 1.25  # ratio of prediction to measurement; the model's usual error is smaller
FAR_BEYOND = 1.5  # ratio of measured to predicted gain, at which the trace is not believed
SEEN_SHARE = 0.2  # of a call; a smaller loop's gain is lost in the noise of the whole
STANDS_FOR = 0.9  # of the whole call's predicted gain, that a shortened copy must show to be timed
ALL_LOOPING = 0.9  # share of a first call in its loops, at which its time stands for a later one's

# Did the time change between two runs that were timed apart?
MACHINE_DRIFT = 1.3  # ratio; a shared machine's own speed moves this far from one run to the next
STALL_S = 0.05  # seconds; any process may be held up this long, which a short run cannot hide
SETUP_STALL_S = 1.0  # seconds; the same for a set-up, which reads files and is sampled roughly

# What holds a loop back?
COSTLY_S = 20e-6  # seconds; a shorter op ends before a sleeping thread could take it over
CHEAP_ITERATION_S = 30e-6  # seconds; about what it costs to run an iteration at all
CHEAP_OP_S = 3e-6  # seconds an op, on average, for a call with no trace; dispatch costs as much
LEAST_WORK = 0.3  # share of a loop's time in ops that compute; the rest is the loop's own cost
CHAINED = 0.3  # share of a loop's time that waits for the iteration before; it gains 3.3x at most
MOSTLY = 0.5  # share; what takes more time than all else together is the cause
SATURATED = 0.75  # share of the cores in use; at most 1.3x is then left to gain
SURELY = 0.85  # share spent waiting or under the GIL; a crowded machine can feign less
ONE_ITERATION_ALONE = 0.9  # share of a loop's work; the other iterations are too small to judge
NOTABLE_WORK = 0.1  # share of the chained work that a stateful op must hold up to be blamed
DRIFT = 2.0  # ratio of later iterations' cost to the first ones'; two processes can differ by less

# What holds a whole run back?
FEW_BATCHES = 8  # in one call of fit, evaluate or predict; with more, the step is the batch
NOTICED_S = 0.1  # seconds in a whole run; nobody edits a program to save less
NEARLY_THE_STEP = 0.7  # share of a step; such a cost is the cause, however short the run
OF_THE_RUN = 0.2  # share of a run after set-up, that a smaller cost must take to be the cause
NEXT_S = 300e-6  # seconds; what it costs to take an element that a pipeline has ready
EAGER_BESIDE_GRAPH = 0.6  # share of a step; every program runs a few ops around its graph calls
DISPATCH_S = 30e-6  # seconds; what an eager op costs inside TensorFlow, beyond its work
GRAPH_CALL_S = 250e-6  # seconds; what it costs to call a small graph from Python
LOOP_TRACE_S = 0.1  # seconds; what it costs to trace and optimise a small graph loop
MOST_AROUND_AN_OP_S = 1e-3  # seconds of Python; more is a conversion, which a graph also needs
WAITS_IN_SESSION = 2.0  # ratio of a real run to a replay that is handed its batch; noise gives less

# What is worth saying?
WORTHWHILE_FIX = 1.4  # ratio; a fix that gains less is not worth an edit, and is not offered
LIFTING_HELPS = 1.08  # ratio; a limit caps the gain if lifting it would give more than the margin
CORES_HELP = 1.4  # ratio; more cores help nearly any loop a little, so they need a higher bar
AS_GOOD = 1.03  # ratio; within the margin, so the smallest setting predicted this close is tried
NOTABLE_SHARE = 0.05  # of the time; a smaller loop or line cannot move a call by the margin
NOTICEABLE_BYTES = 64 << 10  # an iteration; the allocator's own rounding gives smaller slopes
ROUNDING_ULPS = 16  # units in the last place; a few reordered sums stay within it
REPLAY_ULPS = 1000  # of an array's largest element; another CPU rounds a whole model otherwise
UNLIKE_CALLS = 3.0  # times as long; beyond what a busy machine does to the same call
TOO_FEW_SAMPLES = 10  # fewer shuffled samples could fall into the same order twice by chance

# Which candidate is the best?
CLEAR_LOSS = 0.75  # ratio; noise seldom turns a real gain into less, so one round drops an option
LIKELY_LOSS = 0.95  # ratio; the same after two rounds. After more, an option must reach the margin
FAR_BEHIND = 1.6  # ratio to the leader's speed-up; further rounds would not close such a gap
WORTH_A_LEVER = 1.1  # ratio; what an option must gain over a simpler one to be advised instead
# The default --rtol, by the bytes of a float. Each is far above what reordered sums and fused ops
# do to a model's step, and far below what another algorithm or other random numbers do.
USUAL_RTOL = {2: 1e-2, 4: 1e-4, 8: 1e-9}

# Is it the same run?
UPDATE_RTOLS = 100  # times rtol, of an update; Adam magnifies the rounding of a small gradient
NEGLIGIBLE_RTOLS = 10  # times rtol, of the weights' update; a slot's gap below it moves no weight
NUDGE_ULPS = 8  # units in the last place; about what other kernels do to one call's result
NUDGED_DRIFT = 10.0  # ratio to the gap of a nudged run; two roundings seldom grow further apart
MOST_DRIFT = 100.0  # tolerances; beyond it, only a training run still counts as the same
STANDARD_ERRORS = 6.0  # between two means of random results; chance almost never gives more
