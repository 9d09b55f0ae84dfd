"""What stands around the experiments: the summary above, the primer and the versions below."""

from collections.abc import Sequence

from loopbench.findings.results import Findings
from loopbench.report.sections import Fold, Glance, Part, Section, Sentences, Table
from loopbench.report.terminal.run import partial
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


def title(findings: Findings) -> str:
    every = findings.experiments
    return f"{len(every)} experiments" if every[1:] else every[0].experiment.name


def opening(findings: Findings, answer: Section | None) -> Section:
    """`answer` takes the place of the overview."""
    loops = _has_loops(findings)
    pipelines = any(setting.pipeline for setting in findings.settings)
    parts: list[Part] = [
        Sentences(findings.problems, "problem"),
        Sentences(list(partial(findings)), "warning"),
    ]
    if loops:
        parts.append(Sentences([_IN_BRIEF + _OF_PIPELINES * pipelines], "aside"))
    notes = [note for one in findings.experiments for note in one.call_notes]
    recorded = [Sentences(notes, "aside")] if notes else []
    if answer:
        return Section(answer.title, [*parts, *answer.parts, *recorded], "about-the-findings")
    parts += [Glance(findings.experiments), *recorded, *doubts(findings.distinct_warnings)]
    title = "What parallel_iterations changes" if loops else "What this run found"
    return Section(title, parts, "about-the-findings")


def doubts(warnings: Sequence[str]) -> list[Part]:
    title = f"Reasons for doubt ({len(warnings)})"
    return [Fold(title, [Sentences(warnings, "warning")])] if warnings else []


def closing(findings: Findings) -> list[Section]:
    hosts = sorted({host for setting in findings.settings for host in setting.hosts})
    files = (
        "The run's folder also has summary.csv, with a row for each setting; trace.json, which "
        "Perfetto opens; plots/; tables/, in Parquet; and the raw evidence in jobs/."
    )
    about = provenance(findings.run.manifest, files, hosts)
    return [*[_primer(findings)] * _has_loops(findings), about]


def _has_loops(findings: Findings) -> bool:
    return any(setting.parallel_iterations for setting in findings.settings)


def _primer(findings: Findings) -> Section:
    prints = any(block.printed for one in findings.experiments for block in one.blocks)
    words = sorted(_TERMS + _TERMS_OF_PRINTS * prints)
    terms = Table("The words on this page", ("word", "meaning"), words, folded=True)
    return Section("How the setting works", [Sentences(_PRIMER), terms], "about-the-setting")


def provenance(manifest: Manifest, files: str, hosts: Sequence[str] = ()) -> Section:
    rows = [
        *manifest.versions.items(),
        *((key.replace("_gib", " (GiB)"), value) for key, value in manifest.hardware.items()),
        ("jobs ran on", ", ".join(hosts) or None),
        ("started", manifest.created),
        ("seed", str(manifest.seed)),
    ]
    versions = Table("Versions and hardware", ("what", "value"), rows, folded=True)
    return Section("This run", [Sentences([files]), versions], "about-the-run")
