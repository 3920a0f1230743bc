"""Draws the README's chart from a GPU run: python bench/chart.py results.json docs/performance.svg"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

CONTENDERS = {
    "despina": ("Despina", "#1f6feb"),
    "triton": ("Triton 3.6", "#e08a1e"),
    "library": ("cuBLAS or cuDNN", "#9aa4af"),
}


def main(results: str, picture: str) -> None:
    rows = [row for row in json.loads(Path(results).read_text())["rows"] if row["group"] != "memory"]
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "despina", "font.size": 9})
    figure, axes = plt.subplots(figsize=(8, 5), layout="constrained")
    for place, (key, (label, colour)) in enumerate(CONTENDERS.items()):
        heights = [index + (place - 1) * 0.28 for index in range(len(rows))]
        bars = axes.barh(heights, [row[key]["rate"] / 1e3 for row in rows], 0.26, label=label, color=colour)
        axes.bar_label(bars, fmt="%.0f", padding=2, fontsize=7)
    axes.set_yticks(range(len(rows)), [row["name"] for row in rows])
    axes.set(xlabel="TFLOP/s on one H100", ylim=(len(rows) - 0.4, -0.6))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(CONTENDERS), frameon=False)
    figure.savefig(picture, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
