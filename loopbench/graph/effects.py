"""The table of what each op does besides computing its outputs.

It is closed-world. An op counts as pure only if its definition says so: it is not stateful, takes
no reference or resource, and runs no function. Any other op is listed here or is `unknown`, and
an unknown op rules out every proof. tests/graph/test_effects.py walks TensorFlow's registry.
"""

import functools
import re
from typing import Literal, NamedTuple

from loopbench.protocol.loop_graph import Node

Action = Literal[
    "route",  # hands values or signals on
    "compute",
    "check",  # may raise, or log to a place that the program does not read
    "print",
    "create",  # gives a handle to state
    "read",
    "write",
    "take",  # waits until another op has brought an element, or has freed a lock
    "draw",  # takes numbers from a random stream: its own, or one kept in a variable
    "call",  # runs Python
    "run",  # runs graph functions
    "stage",  # describes a step of a dataset, which tf.data runs later on its own threads
    "unknown",
]
StateKind = Literal[
    "variable",
    "random stream",
    "queue",
    "iterator",
    "table",
    "lock",
    "tensor array",
    "Python state",  # all that the graph cannot see, with files
]
Trait = Literal[
    "sums",  # adds to the state, so that the order can only change the rounding
    "commutes",
    "unlocked",  # two that run at the same instant can lose one another's update
    "fresh",  # each execution creates new state
    "pure",  # declared so by the program, which may be wrong
    "eager",  # its Python can use any variable
    "loops",  # runs its functions again and again, overlapping them
    "parallel",  # runs its function on several elements at once
    "forks",  # reads several datasets at once
    "opens",  # begins a pass over a dataset
    "copies",  # its output never shares the memory of an input
    "threads",  # its intra-op threads update one place in whichever order they get there
    "buffers",  # it sums into the first input that no other op still holds
    "rounds",  # that order only changes the rounding of floats
    "determinable",  # op determinism fixes that order
]


class OpEffect(NamedTuple):
    does: Action
    state: StateKind | None = None
    traits: tuple[Trait, ...] = ()

    @property
    def changes(self) -> bool:
        """Whether the op changes the state that it touches."""
        return self.does in ("write", "take", "draw", "call")


_UNKNOWN, _PURE = OpEffect("unknown"), OpEffect("compute")
_SCATTERS: tuple[Trait, ...] = ("unlocked", "threads", "rounds", "determinable")

# Each word is a regular expression for whole op names, and the first row that matches holds.
_TABLE: dict[OpEffect, str] = {
    OpEffect("route"): """(Ref)?(Enter|Exit|Merge|Switch|NextIteration|Identity) _SwitchN LoopCond
        IdentityN NoOp Const ControlTrigger _Arg _Retval""",
    OpEffect("compute", None, ("copies",)): """Add(V2)? Sub Mul (Real|Floor|Truncate)?Div FloorMod
        Neg Abs Square Sqrt Rsqrt Pow Exp Log Sin Cos Tanh Sigmoid Relu Softmax Maximum Minimum
        (Less|Greater)(Equal)? (Not)?Equal Logical(And|Or|Not) (Batch|_Fused|_Mkl)?MatMul(V[23])?
        BiasAdd Conv[23]D Gather(V2|Nd)? Fill ZerosLike OnesLike StringFormat DeepCopy
        (Tanh|Sigmoid|Relu|Sqrt|Rsqrt)Grad Conv2DBackprop(Input|Filter) L2Loss""",
    OpEffect("compute", None, ("buffers", "rounds")): "(_Mkl)?AddN AccumulateNV2",
    OpEffect("compute", None, ("threads", "rounds", "determinable")): "CropAndResizeGradImage",
    OpEffect("compute", None, ("threads", "rounds")): "(Dense)?Bincount SparseMatrixMatMul",
    OpEffect("compute", None, ("threads",)): "ParallelDynamicStitch SdcaOptimizer(V2)?",
    _PURE: """Empty GuaranteeConst DeviceIndex StatelessRandomGetAlg ComputeAccidentalHits
        _ParallelConcat(Start|Update) _ScopedAllocator(Concat|Split)? _(Host)?(Send|Recv)
        _XlaCompile DatasetCardinality (Unw|W)rapDatasetVariant DestroyTemporaryVariable""",
    OpEffect("check"): """Assert CheckNumerics(V2)? DebugIdentityV[23] ImportEvent
        Write(Audio|Graph|Histogram|Image|RawProto|Scalar)?Summary (Flush|Close)SummaryWriter
        CreateSummaryFileWriter""",
    OpEffect("print"): "Print PrintV2",
    OpEffect("call", "Python state"): "PyFunc",
    OpEffect("call", "Python state", ("pure",)): "PyFuncStateless",
    OpEffect("call", "Python state", ("eager",)): "EagerPyFunc",
    OpEffect("read", "Python state"): "ReadFile MatchingFiles Restore(V2|Slice)?",
    OpEffect("write", "Python state"): "WriteFile Save(V2|Slices)? MergeV2Checkpoints",
    OpEffect("create", "variable"): "VarHandleOp Variable(V2)?",
    OpEffect("create", "variable", ("fresh",)): "TemporaryVariable",
    OpEffect("create", "tensor array", ("fresh",)): "TensorArrayV3 StackV2",
    OpEffect("create", "tensor array"): "TensorArrayGrad(V3|WithShape)",
    OpEffect("create", None, ("fresh",)): """AnonymousIterator(V[23])?
        Anonymous(Mutable(Dense)?)?HashTable(OfTensors)? Anonymous(Random)?SeedGenerator
        AnonymousMemoryCache Dummy(SeedGenerator|MemoryCache)""",
    OpEffect("create"): """(Mutable(Dense)?)?HashTable(OfTensors)?(V2)? Iterator(V2)? MutexV2
        (FIFO|PaddingFIFO|Priority|RandomShuffle)Queue(V2)? Barrier SummaryWriter
        (Sparse|Resource)?ConditionalAccumulator""",
    OpEffect(
        "read", "variable"
    ): """ReadVariableOp _ReadVariablesOp ResourceGather(Nd)? VariableShape
        VarIsInitializedOp IsVariableInitialized DisableCopyOnRead""",
    OpEffect("write", "variable", ("sums", "commutes")): "Assign(Add|Sub)VariableOp",
    OpEffect("write", "variable", ("sums", "commutes", "unlocked")): """Assign(Add|Sub)
        (Resource)?ScatterNd(Add|Sub)""",
    OpEffect("write", "variable", ("sums", "commutes", *_SCATTERS)): "(Resource)?Scatter(Add|Sub)",
    OpEffect("write", "variable", ("commutes", *_SCATTERS)): "(Resource)?Scatter(Mul|Div)",
    OpEffect("write", "variable", _SCATTERS): "(Resource)?Scatter(Min|Max)",
    OpEffect("write", "variable", ("unlocked", "threads")): "(Resource)?SparseApplyAdagrad(V2)?",
    OpEffect("write", "variable", ("unlocked",)): """(Resource)?Scatter(Update|Nd(Update|Min|Max))
        (Resource)?(Sparse)?Apply[A-Za-z0-9]+""",
    OpEffect("write", "variable"): """Assign AssignVariableOp (Resource)?StridedSliceAssign
        (Resource)?CountUpTo""",
    OpEffect("draw", "variable"): """Rng(ReadAnd)?Skip Stateful(StandardNormal(V2)?|TruncatedNormal)
        StatefulUniform(Int|FullInt)? StatefulRandomBinomial""",
    OpEffect("draw", "random stream"): """Random(Uniform(Int)?|StandardNormal|Gamma|Poisson(V2)?)
        Random(Shuffle|Crop) (Parameterized)?TruncatedNormal Multinomial Fractional(Avg|Max)Pool
        SampleDistortedBoundingBox(V2)? [A-Za-z]+CandidateSampler""",
    OpEffect("read", "table"): "LookupTable(Find|Size|Export)(V2)?",
    OpEffect("write", "table"): """LookupTable(Insert|Import|Remove)(V2)?
        InitializeTable(FromTextFile)?(V2)?""",
    OpEffect("take", "queue"): """QueueDequeue(Many|UpTo)?(V2)? BarrierTakeMany Unstage StagePeek
        (Ordered)?Map(Unstage(NoKey)?|Peek) (Sparse|Resource)?AccumulatorTakeGradient""",
    OpEffect("write", "queue"): """Queue(Enqueue(Many)?|Close)(V2)? Barrier(InsertMany|Close)
        Stage(Clear)? (Ordered)?Map(Stage|Clear)
        (Sparse|Resource)?Accumulator(ApplyGradient|SetGlobalStep)""",
    OpEffect("read", "queue"): """Queue(Size|IsClosed)(V2)? Barrier(Incomplete|Ready)Size StageSize
        (Ordered)?Map(Incomplete)?Size (Resource)?AccumulatorNumAccumulated""",
    OpEffect("take", "lock"): "MutexLock",
    OpEffect("check", "lock"): "ConsumeMutexLock",
    OpEffect("read", "tensor array"): "TensorArray(Read|Gather|Concat|Size)V3",
    # Only a gradient's array lets two writes meet in one slot, and it adds them up.
    OpEffect("write", "tensor array", ("sums", "commutes")): "TensorArray(Write|Scatter|Split)V3",
    OpEffect("write", "tensor array"): "TensorArrayCloseV3 Stack(Push|Pop|Close)V2",
    OpEffect("take", "iterator"): "IteratorGetNext(Sync|AsOptional)?",
    OpEffect("write", "iterator", ("opens",)): "MakeIterator",
    OpEffect("write", "iterator"): "DeleteIterator",
    OpEffect(
        "run"
    ): "(Stateful)?PartitionedCall (Stateless|_)?If (Stateless)?Case XlaLaunch(V2)? _XlaRun",
    OpEffect("run", None, ("loops",)): "(Stateless|_)?While For MapDefun",
    OpEffect("run", None, ("opens",)): "ReduceDataset",
    OpEffect("check", None, ("opens",)): "DatasetToSingleElement",
    OpEffect("stage", None, ("opens",)): "OneShotIterator",
    OpEffect("stage", "random stream"): """Shuffle(AndRepeat)?Dataset(V[23])? RandomDataset(V2)?
        SamplingDataset""",
    OpEffect(
        "stage"
    ): """(Range|Tensor|TensorSlice|SparseTensorSlice|List|Generator|Map|FlatMap)Dataset
        (TextLine|TFRecord|FixedLengthRecord|CSV|MatchingFiles|ParseExample)Dataset(V2)?
        (Filter|Scan|Take|TakeWhile|Skip|Shard|Repeat|Cache|Unique|IgnoreErrors)Dataset(V2)?
        (Batch|PaddedBatch|ParallelBatch|DenseToSparseBatch|Unbatch|Rebatch)Dataset(V2)?
        (Prefetch|Options|Optimize|Model|Finalize|AssertCardinality|Concatenate)Dataset(V2)?
        (MaxIntraOpParallelism|PrivateThreadPool|Window|SlidingWindow|GroupByWindow)Dataset""",
    OpEffect("stage", None, ("parallel",)): "(ParallelMap|ParallelFilter|MapAndBatch)Dataset(V2)?",
    OpEffect("stage", None, ("parallel", "forks")): """(Zip|DirectedInterleave)Dataset
        (Legacy)?(Parallel)?InterleaveDataset(V[234])?""",
    # Refused, though some of these are not marked stateful: they write into their input's memory,
    # read the clock, talk to other machines, or are too rare to have been studied.
    _UNKNOWN: """Inplace.* Timestamp NonDeterministicInts .*Dataset.* .*Iterator.* .*Reader.*
        .*Session.* .*TensorsMap Delete.* Destroy.* TensorArray.* Stack(Push|Pop|Close)? Ref.*
        .*(TPU|Tpu|Xla|SparseCore|DTensor).* .*(Collective|Nccl|CrossReplica|AllToAll|Rpc|Remote).*
        (In|Out)feed.* Send Recv .*(BoostedTrees|Cudnn|Risc|Stats|Statistics|Minibatch|Dedup).*
        .*ThreadPool.* .*Resource.* BatchFunction SymbolicGradient DebugGradientRefIdentity
        Skipgram NegTrain SdcaShrinkL1 RecordInput LoadAndRemapMatrix CreateSummaryDbWriter
        FakeQueue DummyIterationCounter _Device(Arg|Retval) _VarHandlesOp FileSystemSetConfiguration
        ConvertToCooTensor DistributedSave DumpTensor GlobalIterId UpdateTaskIdAndGlobalCoreArray
        SyncDevice WorkerHeartbeat Sleep.* Func(List)?Attr TwoRefsIn TestAttr .*GraphVersion
        GraphDefVersion DevicePlacementOp DtypeWithDefaultOp IsTensorFloat32Enabled TRTEngineOp
        CustomAggregator GetCalibrationDataOp""",
}
_PATTERNS = {effect: re.compile("|".join(words.split())) for effect, words in _TABLE.items()}
_SEEDED = re.compile(r"Stateless(?!While|If|Case|RandomGet).+")


@functools.cache
def listed_effect(op: str) -> OpEffect | None:
    """What the table says of an op type. None if it does not name it."""
    return next((effect for effect, names in _PATTERNS.items() if names.fullmatch(op)), None)


def effect_of(node: Node) -> OpEffect:
    if node.op == "_Arg" and node.calls:  # a dataset, or an iterator over one, made outside
        return OpEffect("stage", None, ("opens",) if node.holds else ())
    if node.op in node.calls:  # an old-style function is called by its own name
        return OpEffect("run")
    unproven = node.stateful or node.state_inputs or node.calls
    return listed_effect(node.op) or (_UNKNOWN if unproven else _PURE)


def has(node: Node, trait: Trait) -> bool:
    return trait in effect_of(node).traits


def op_has(op: str, trait: Trait) -> bool:
    return trait in (listed_effect(op) or _PURE).traits


def order_inside(op: str) -> Literal["threads", "buffers"] | None:
    """What, besides its inputs, can decide the result of an op of this type on a CPU."""
    return "threads" if op_has(op, "threads") else "buffers" if op_has(op, "buffers") else None


def is_plumbing(node: Node) -> bool:
    """Whether the op only routes values or names a variable, and so does no work."""
    return listed_effect(node.op) in (OpEffect("route"), OpEffect("create", "variable"))


def is_print(op: str) -> bool:
    return listed_effect(op) == OpEffect("print")


def is_random(node: Node) -> bool:
    """Whether the op makes random numbers, from a stream or from a seed that it is given."""
    return effect_of(node).does == "draw" or is_seeded(node.op)


def is_seeded(op: str) -> bool:
    return bool(_SEEDED.fullmatch(op))


def starts_loop(node: Node) -> bool:
    return node.op == "Enter" or (has(node, "loops") and node.op.endswith("While"))


def differs_between_calls(node: Node) -> bool:
    """Whether the op's output can differ in another call, although variables are put back."""
    effect = effect_of(node)
    if effect.does in ("call", "run"):
        return node.stateful
    moves_on = effect.changes and effect.state not in ("variable", "tensor array")
    return (
        moves_on or effect.does == "unknown" or effect.state == "queue" or "opens" in effect.traits
    )
