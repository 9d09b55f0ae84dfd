"""What a run's page says besides the answer: how the setting works, and where the run was made."""

from collections.abc import Mapping, Sequence

from loopbench.findings.results import Findings
from loopbench.protocol.journal import JOURNAL_FILE
from loopbench.report.document import Files, Rank, Section, Table, Text
from loopbench.speed.options.answer import DIFF_FILE, RANDOM_DIFF_FILE
from loopbench.store.directory import PACKED_JOBS
from loopbench.store.manifest import Manifest
from loopbench.thresholds import MARGIN

_IN_BRIEF = (
    "TensorFlow's tf.while_loop may begin an iteration before the earlier ones have ended. Its "
    "setting parallel_iterations is how many may be under way at once."
)
_OF_PIPELINES = " For an input pipeline, the settings are its params."
_PRIMER = (
    "TensorFlow runs an op of a graph loop as soon as its inputs are ready, even if earlier "
    "iterations have not finished. parallel_iterations limits this: at a setting of p, iteration k "
    "+ p cannot start until iterations 0 to k are all done.",
    "The setting permits overlap but does not create it. A loop gains time only if its slow work "
    "needs nothing from the iteration before, and there are inter-op threads to run it. Ops that "
    "do not depend on each other may run in either order, even at 1, so prints can interleave "
    "while the result stays the same.",
)
_TERMS = (
    (
        "baseline",
        "The lowest parallel_iterations that ran, with the same mode, threads and params.",
    ),
    (
        "in flight",
        "Started but not finished. The tables give the most iterations seen in flight at once.",
    ),
    (
        "threads",
        "Inter-op threads, which run separate ops at once, unless intra-op threads are named.",
    ),
    ("mode", "How the program is run: in a tf.compat.v1.Session, as a tf.function, or eagerly."),
    (
        "verdict",
        f"Faster or slower if a speed-up's whole interval lies beyond a {MARGIN - 1:.0%} margin, "
        "same if it lies within, and otherwise unclear.",
    ),
    (
        "interval",
        "The range in brackets after a figure: its 95% confidence interval, from timing in several "
        "fresh processes. A speed-up's is wider, to allow for comparing several settings.",
    ),
)
_TERMS_OF_PRINTS = (
    ("order", "The sequence of one call's prints: i x i, or with iterations, i@0 x@0 i@1."),
    ("allowed", "An order that the graph's dependencies permit at a setting, however rare it is."),
    (
        "forbidden",
        "An order that came up though loopbench's reading of the graph rules it out. There should "
        "be none.",
    ),
    ("torn line", "A line of output that holds more than one print."),
)
_TUNING_METHOD = (
    "Options for a graph were screened on one call, from the same starting state as the program "
    "as written. They were timed in rounds of fresh processes, and clear losers were dropped.",
    "A script was then run with each promising diff, from the same seeds as without it. Every "
    "call's outputs and errors were compared, and so were the variables. Any other program made "
    "several calls in a row. An edit that is known to go wrong for other input, or that adds a "
    "race, is never advised.",
    "The fastest was timed again in new processes, beside the program as written, since the best "
    "of several noisy figures tends to be a lucky one.",
    "Peak memory is that of TensorFlow's tensors during one call. The compile time is what the "
    "first call takes beyond a later one, to optimise the graph and to run XLA.",
)
_SETTING_FILES = {
    "summary.csv": "a row for each setting, for a spreadsheet",
    "tables/settings.parquet": "the same rows, for pandas; other tables join it on `setting`",
    "tables/timings.parquet": "every timed call",
}
_LOOP_FILES = {
    "tables/calls.parquet": "the order of every call's prints",
    "tables/records.parquet": "every print",
    "tables/ops.parquet": "every op of the traced calls",
    "trace.json": "the traced calls, to open in Perfetto",
}
_PIPELINE_FILES = {"tables/arrivals.parquet": "every sample that an input pipeline delivered"}
_TUNING_FILES = {
    DIFF_FILE: "the advised edit",
    RANDOM_DIFF_FILE: "the edit that draws other random numbers",
    "summary.csv": "a row for each option, for a spreadsheet",
}
_RAW_FILES = {
    JOURNAL_FILE: "what the script did, call by call",
    "jobs/": "the raw evidence of each job",
    PACKED_JOBS: "the raw evidence of each job, packed",
}


def in_brief(findings: Findings) -> list[Text]:
    if not findings.has_loops:
        return []
    text = _IN_BRIEF
    if any(result.pipelines for result in findings.experiments):
        text += _OF_PIPELINES
    return [Text(text, "aside", rank=Rank.BACKGROUND)]


def run_background(findings: Findings, on_setting: bool = True) -> list[Section]:
    hosts = sorted({host for setting in findings.settings for host in setting.hosts})
    files = dict(_SETTING_FILES)
    if findings.has_loops:
        files |= _LOOP_FILES
    if any(result.pipelines for result in findings.experiments):
        files |= _PIPELINE_FILES
    provenance = _provenance(findings.run.manifest, files, hosts)
    return [_primer(findings), provenance] if on_setting and findings.has_loops else [provenance]


def tuning_background(manifest: Manifest) -> list[Section]:
    paragraphs = [Text(text) for text in _TUNING_METHOD]
    method = Section(paragraphs, "How it was measured", "about-the-method", rank=Rank.BACKGROUND)
    return [method, _provenance(manifest, _TUNING_FILES)]


def _primer(findings: Findings) -> Section:
    prints = any(block.printed for block in findings.blocks)
    terms = sorted((*_TERMS, *_TERMS_OF_PRINTS) if prints else _TERMS)
    glossary = Table(("word", "meaning"), terms, "The words on this page", folded=True)
    parts = [*map(Text, _PRIMER), glossary]
    return Section(parts, "How the setting works", "about-the-setting", rank=Rank.BACKGROUND)


def _provenance(manifest: Manifest, files: Mapping[str, str], hosts: Sequence[str] = ()) -> Section:
    rows = [
        *manifest.versions.items(),
        *((key.replace("_gib", " (GiB)"), value) for key, value in manifest.hardware.items()),
        ("jobs ran on", ", ".join(hosts) or None),
        ("started", manifest.created),
        ("seed", str(manifest.seed)),
    ]
    versions = Table(("what", "value"), rows, "Versions and hardware", folded=True)
    parts = [Files({**files, **_RAW_FILES}), versions]
    return Section(parts, "Files and versions", "about-the-run", rank=Rank.BACKGROUND)
