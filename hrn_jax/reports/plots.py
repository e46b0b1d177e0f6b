"""The evaluation page's plots, as SVG data URLs."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

Log = Sequence[Mapping[str, Any]]

_STYLE: Any = {
    "svg.fonttype": "none",  # The browser draws the text, so no font needs installing.
    "svg.hashsalt": "hrn_jax",  # The same scores give the same file.
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#98a2b3",
    "axes.grid": True,
    "grid.color": "#eceff3",
    "legend.frameon": False,
}


@matplotlib.rc_context(_STYLE)
def calibration_plot(bins: Log) -> str:
    axes = _axes("confidence", "defendants with everything right")
    confidence, accuracy, defendants = ([one[key] for one in bins] for key in ("confidence", "accuracy", "defendants"))
    axes.plot([0, 1], [0, 1], "--", color="#98a2b3", linewidth=1)
    axes.plot(confidence, accuracy, "o-", clip_on=False)
    for point, count in zip(zip(confidence, accuracy, strict=True), defendants, strict=True):
        axes.annotate(f"{count:,}", point, xytext=(0, 6), textcoords="offset points", ha="center", fontsize=7)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _data_url(axes)


@matplotlib.rc_context(_STYLE)
def loss_plot(training_log: Log) -> str:
    losses = {
        row["step"]: {key.removeprefix("loss_"): row[key] for key in row if key.startswith("loss_")}
        | {"weighted total": row.get("loss")}
        for row in training_log
    }
    return _data_url(_curves(losses, "training loss"))


@matplotlib.rc_context(_STYLE)
def validation_plot(validation_log: Log) -> str:
    axes = _curves({row["step"]: row["accuracy"] for row in validation_log}, "validation accuracy")
    axes.set_ylim(0, 1.02)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _data_url(axes)


def _curves(values_by_step: Mapping[int, Mapping[str, float | None]], label: str) -> Axes:
    axes = _axes("step", label)
    rows = sorted(values_by_step.items())
    for name in dict.fromkeys(name for _, values in rows for name in values if values[name] is not None):
        steps, heights = zip(*((step, row[name]) for step, row in rows if row.get(name) is not None), strict=True)
        axes.plot(steps, heights, label=name, linewidth=1.3, marker="." if len(steps) < 30 else "")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    if axes.lines:
        axes.legend()
    return axes


def _axes(x_label: str, y_label: str) -> Axes:
    return Figure(figsize=(3.8, 3), layout="constrained").add_subplot(xlabel=x_label, ylabel=y_label)


def _data_url(axes: Axes) -> str:
    svg, figure = io.BytesIO(), axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
