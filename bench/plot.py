"""Plots speed against size, for libbmm and its peers, from the JSON of `bmm-bench --regime sizes`."""

from __future__ import annotations

import argparse
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

# Colours that the colour-blind can tell apart, and a marker each for print.
STYLES = {
    "libbmm": ("#d55e00", "o"),
    "OpenBLAS": ("#0072b2", "s"),
    "MKL": ("#009e73", "^"),
    "LIBXSMM": ("#cc79a7", "D"),
    "cuBLAS": ("#0072b2", "s"),
}


@dataclass(frozen=True)
class Panel:
    """One device at one thread count."""

    title: str
    curves: dict[str, list[tuple[float, float]]]  # each library's (size, GFLOP/s)


def panel_of(run: Any, regime_name: str) -> Panel:
    curves: dict[str, list[tuple[float, float]]] = {name: [] for name in STYLES}
    shapes = [
        shape for regime in run["regimes"] if regime["name"] == regime_name for shape in regime["shapes"]
    ]
    for shape in shapes:
        size = (shape["m"] * shape["n"] * shape["k"]) ** (1 / 3)
        for name in STYLES.keys() & shape["timings"].keys():
            curves[name].append((size, shape["timings"][name]["gflops"]))
    if not curves["libbmm"]:
        raise ValueError(f"it has no results for the regime '{regime_name}'")
    title = f"{run['model']}, {'/'.join(sorted({shape['dtype'] for shape in shapes}))}"
    if run["device"] == "cpu":
        title += f", {run['threads']} thread{'s' if run['threads'] > 1 else ''}"
    return Panel(title, {name: sorted(points) for name, points in curves.items() if points})


def draw(axes: Axes, panel: Panel) -> None:
    for name, points in panel.curves.items():
        colour, marker = STYLES[name]
        weight = 2.2 if name == "libbmm" else 1.2
        sizes, speeds = zip(*points)
        axes.plot(sizes, speeds, label=name, color=colour, marker=marker, ms=4, lw=weight, zorder=2 + weight)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.set_ylim(bottom=0)
    axes.set_title(panel.title, parse_math=False)
    axes.set_xlabel("matrix size")
    axes.set_ylabel("GFLOP/s")
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="a file written by bmm-bench --json")
    parser.add_argument("image", type=Path, help="the picture to write, such as speed.svg or speed.png")
    parser.add_argument("--regime", default="sizes", help="'given' plots shapes of your own (default: sizes)")
    arguments = parser.parse_args()

    try:
        panels = [
            panel_of(run, arguments.regime) for run in json.loads(arguments.results.read_bytes())["runs"]
        ]
        if not panels:
            raise ValueError("it has no runs")
    except (OSError, ValueError) as error:
        parser.error(f"cannot plot {arguments.results}: {error}")
    except (KeyError, TypeError):
        parser.error(f"cannot plot {arguments.results}: it is not bmm-bench's JSON")

    figure = Figure(figsize=(5.5 * len(panels), 4), layout="constrained")
    for index, panel in enumerate(panels, start=1):
        draw(figure.add_subplot(1, len(panels), index), panel)
    try:
        figure.savefig(arguments.image, dpi=130)
    except (OSError, ValueError) as error:
        parser.error(f"cannot write {arguments.image}: {error}")


if __name__ == "__main__":
    main()
