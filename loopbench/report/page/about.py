"""The sections that speak of the whole run: how to read it, and what it ran on."""

from loopbench.findings.results import Findings
from loopbench.report.sections import Part, Section, Sentences, Table
from loopbench.stats.speedup import MARGIN

_TERMS = (
    ("order", "The sequence of one call's prints: i x i, or with iterations, i@0 x@0 i@1."),
    ("allowed", "An order that the executed graph and the window permit, however rare it is."),
    ("forbidden", "An order that came up though the model rules it out. There should be none."),
    ("in flight", "The most iterations seen open at once: the least window that explains a call."),
    ("torn line", "A printed line that holds more than one record."),
    ("baseline", "The narrowest setting that ran, with the same mode, threads and params."),
    (
        "verdict",
        f"Faster or slower if a speed-up's whole interval lies beyond a {MARGIN - 1:.0%} margin, "
        "same if it lies within, and otherwise unclear.",
    ),
    (
        "interval",
        "For a time, 95% over processes. For a speed-up it is wider, to allow for repeated looks "
        "and for several comparisons.",
    ),
)


def primer() -> Section:
    texts = (
        "TensorFlow runs an op of a graph loop as soon as its inputs are ready, even if earlier "
        "iterations have not finished. parallel_iterations is the window that limits this: at a "
        "setting of p, iteration k + p cannot start until iterations 0 to k are all done.",
        "The window permits overlap and does not create it. A loop gains time only if its slow "
        "work needs nothing from the iteration before, and there are threads to run it. Ops that "
        "do not depend on each other may run in either order, even at 1, so prints can interleave "
        "while the result stays the same.",
    )
    terms = Table("The words on this page", ("word", "meaning"), _TERMS, folded=True)
    return Section("What parallel_iterations does", [Sentences(texts), terms], "about-the-setting")


def provenance(findings: Findings) -> Section:
    manifest = findings.run.manifest
    hosts = sorted({host for setting in findings.settings for host in setting.hosts})
    rows = [
        *manifest.versions.items(),
        *((key.replace("_gib", " (GiB)"), value) for key, value in manifest.hardware.items()),
        ("jobs ran on", ", ".join(hosts) or None),
        ("started", manifest.created),
        ("seed", str(manifest.seed)),
    ]
    files = (
        "Beside this page are summary.csv, with a row a setting; trace.json, which Perfetto "
        "opens; plots/; tables/, in Parquet; and the raw evidence in jobs/."
    )
    parts: list[Part] = [Table("", ("what", "value"), rows), Sentences([files])]
    return Section("Versions and hardware", parts, "about-the-run")
