"""The tables and plots of `testing.perf_report`."""

import csv
import importlib
import warnings
from collections.abc import Callable
from typing import Any

from .testing import Benchmark


class Results:
    """Runs one benchmark."""

    def __init__(self, benchmark: Benchmark, measure: Callable[..., Any], extra: dict[str, Any], diff: bool) -> None:
        self.benchmark = benchmark
        self.points = [self._coordinates(x) for x in benchmark.x_vals]
        # For each point and line: the middle, the low and the high value.
        self.values = [
            [
                self._spread(measure(**point, **{benchmark.line_arg: line}, **benchmark.args, **extra))
                for line in benchmark.line_vals
            ]
            for point in self.points
        ]
        unit = f" ({benchmark.ylabel})" if benchmark.ylabel else ""
        self.header = [*benchmark.x_names, *(name + unit for name in benchmark.line_names)]
        self.rows = [
            [*point.values(), *(value[0] for value in values)]
            for point, values in zip(self.points, self.values, strict=True)
        ]
        if diff and len(benchmark.line_vals) == 2:
            self.header.append("Diff")
            self.rows = [[*row, row[-1] - row[-2]] for row in self.rows]

    def _coordinates(self, x: Any) -> dict[str, Any]:
        names = self.benchmark.x_names
        values = x if isinstance(x, (list, tuple)) else [x] * len(names)
        if len(values) != len(names):
            raise ValueError(f"x_vals holds {x}, but x_names has {len(names)} names")
        return dict(zip(names, values, strict=True))

    @staticmethod
    def _spread(result: Any) -> tuple[Any, ...]:
        return tuple(result) if isinstance(result, (list, tuple)) else (result, result, result)

    def _cells(self, decimals: int) -> list[list[str]]:
        shown = [
            [f"{cell:.{decimals}f}" if isinstance(cell, float) else str(cell) for cell in row] for row in self.rows
        ]
        return [self.header, *shown]

    def as_text(self) -> str:
        table = self._cells(6)
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        return "\n".join("  ".join(map(str.rjust, row, widths)) for row in table)

    def as_frame(self) -> Any:
        return importlib.import_module("pandas").DataFrame(self.rows, columns=self.header)

    def write_csv(self, path: str, decimals: int) -> None:
        with open(path, "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(self._cells(decimals))

    def plot(self, path: str | None, shows: bool) -> None:
        try:
            pyplot = importlib.import_module("matplotlib.pyplot")
        except ImportError:
            warnings.warn("there is no plot, since matplotlib is not installed", stacklevel=3)
            return
        benchmark = self.benchmark
        figure, axes = pyplot.subplots()
        x = [point[benchmark.x_names[0]] for point in self.points]
        for line, name in enumerate(benchmark.line_names):
            middle, low, high = zip(*(values[line] for values in self.values), strict=True)
            colour, dashes = benchmark.styles[line] if benchmark.styles else (None, None)
            (curve,) = axes.plot(x, middle, label=name, color=colour, linestyle=dashes)
            if None not in low + high:
                axes.fill_between(x, low, high, alpha=0.15, color=curve.get_color())
        axes.set(xlabel=benchmark.xlabel or benchmark.x_names[0], ylabel=benchmark.ylabel)
        axes.set(xscale="log" if benchmark.x_log else "linear", yscale="log" if benchmark.y_log else "linear")
        axes.legend()
        if path:
            figure.savefig(path)
        if shows:
            pyplot.show()
        pyplot.close(figure)
