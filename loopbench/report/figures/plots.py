"""Draws and renders the plots that apply to each experiment and have something to show."""

import base64
import contextlib
import dataclasses
import functools
import io
import json
from collections.abc import Callable, Iterator, Sequence

from loopbench.findings.results import ExperimentResult
from loopbench.report.figures.arrivals_plot import arrival_figures
from loopbench.report.figures.lattice_plot import region_plot
from loopbench.report.figures.order_plot import order_plot
from loopbench.report.figures.speed_plot import speed_plot
from loopbench.report.figures.style import save, styled
from loopbench.report.figures.timeline_plot import timeline_plot
from loopbench.report.figures.two_processes import shared
from loopbench.report.figures.variety_plot import variety_plot
from loopbench.report.sections import Holder, Part, Picture, Plot, Section

_Drawer = Callable[[ExperimentResult], Plot | list[Plot] | None]


def _pipeline_plots(experiment: ExperimentResult) -> list[Plot]:
    drained = [(s.params, s.pipeline) for s in experiment.settings if s.pipeline]
    return [Plot(*figure) for figure in arrival_figures(drained)]


_KINDS: tuple[_Drawer, ...] = (
    *(order_plot, variety_plot, region_plot),
    *(timeline_plot, speed_plot, _pipeline_plots),
)


@contextlib.contextmanager
def drawing(experiments: Sequence[ExperimentResult]) -> Iterator[Iterator[list[Picture]]]:
    """Gives each experiment's pictures in turn. A child process may draw meanwhile."""
    works = [functools.partial(_drawn, kind, one) for one in experiments for kind in _KINDS]
    with shared(works) as results:
        yield ([p for _ in _KINDS for p in _read(next(results))] for _ in experiments)


def rendered(section: Section) -> Section:
    """The section with a picture in place of each plot."""

    def render(part: Part) -> Part:
        if isinstance(part, Holder):
            return dataclasses.replace(part, parts=[render(inner) for inner in part.parts])
        return _picture(part, section.anchor) if isinstance(part, Plot) else part

    with styled():
        return dataclasses.replace(section, parts=[render(part) for part in section.parts])


def _picture(plot: Plot, anchor: str) -> Picture:
    png = io.BytesIO()
    name = f"{anchor}-{plot.stem}.png"
    save(plot.figure, png)
    alt = plot.caption.partition(". ")[0]
    return Picture(name, plot.caption, alt, png.getvalue())


def _drawn(kind: _Drawer, experiment: ExperimentResult) -> bytes:
    """Pictures as JSON, in which they can come back from another process."""
    with styled():
        plots = kind(experiment) or []
        pictures = [
            _picture(p, experiment.name) for p in (plots if isinstance(plots, list) else [plots])
        ]
    rows = [(p.file, p.caption, p.alt, base64.b64encode(p.png).decode()) for p in pictures]
    return json.dumps(rows).encode()


def _read(drawn: bytes) -> list[Picture]:
    rows = json.loads(drawn)
    return [Picture(file, caption, alt, base64.b64decode(png)) for file, caption, alt, png in rows]
