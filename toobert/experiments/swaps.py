"""How well the order objective is learned at each swap rate."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from matplotlib.figure import Figure

from toobert.evaluation import figures
from toobert.evaluation.summary import rounded
from toobert.experiments.output import decimal, title, write_figure, write_table
from toobert.experiments.workbench import SWAP_METHODS, Workbench, chosen
from toobert.progress import in_parts

WARM = "rcs_from_ccs"
NAMES = {method: method.upper() for method in SWAP_METHODS} | {WARM: "RCS from CCS"}
PANELS = {"Codes": ("rcs", "ccs", WARM), "Visits": ("rvs", "cvs")}
NOTE = (
    "Accuracy in telling swapped from unswapped histories, on the pretraining patients kept for monitoring, "
    "at the epoch with their lowest loss. Chance is 0.5. RCS from CCS has trained twice as long. "
    "There is always one swap, so on short histories two rates can give the same result."
)

Accuracies = dict[str, dict[float, float | None]]


def run(bench: Workbench, folder: Path, methods: Sequence[str]) -> str:
    def by_swap_rate(method: str) -> dict[float, float | None]:
        found = in_parts(bench.swap_rates, lambda rate: _accuracy(bench, method, rate))
        return dict(zip(bench.swap_rates, found, strict=True))

    methods = chosen(methods, list(NAMES))
    accuracies = dict(zip(methods, in_parts(methods, by_swap_rate), strict=True))
    numbers = [
        {"method": method, "swap_rate": rate, "accuracy": accuracy}
        for method, by_rate in accuracies.items()
        for rate, accuracy in by_rate.items()
    ]
    readable = [
        {"Swap rate": NAMES[method]}
        | {figures.percent(rate): decimal(value) for rate, value in by_rate.items()}
        for method, by_rate in accuracies.items()
    ]
    write_figure(folder / "swaps", _figure(accuracies, title(bench.cohort)))
    return write_table(folder / "swaps", bench, numbers, readable, NOTE)


def _accuracy(bench: Workbench, method: str, rate: float) -> float | None:
    bench = replace(bench, warm_start=method == WARM)
    accuracy = bench.pretrained("rcs" if method == WARM else method, rate).order_accuracy
    return None if accuracy is None else rounded(accuracy)


def _figure(accuracies: Accuracies, heading: str) -> Figure:
    panels = {
        unit: shown for unit, group in PANELS.items() if (shown := [m for m in group if m in accuracies])
    }
    figure = Figure(figsize=(1 + 3.2 * len(panels), 3.2))
    figure.suptitle(f"Order accuracy: {heading}")
    all_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (unit, methods) in zip(all_axes, panels.items(), strict=True):
        for method in methods:
            line = figures.line("rcs") | {"linestyle": "--"} if method == WARM else figures.line(method)
            axes.plot(*zip(*accuracies[method].items(), strict=True), **line | {"label": NAMES[method]})
        axes.axhline(0.5, **figures.GUIDE)
        axes.set(xlabel=f"{unit} swapped", xlim=(0, 1.02), ylim=(0.4, 1.01))
        axes.xaxis.set_major_formatter(figures.percent)
        axes.legend()
    all_axes[0].set(ylabel="Accuracy on monitoring patients")
    return figure
