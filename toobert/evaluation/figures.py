"""The figures of a run's report, drawn from `metrics.json` alone so that they disclose no more."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import groupby
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from toobert.evaluation.wording import model_name

# Okabe and Ito's colours. Transformers are solid lines and baselines broken ones.
LINES = {
    "toobert": ("#d55e00", "-"),
    "transformer": ("#e69f00", "-"),
    "terms": ("#000000", "-."),
    "no_pretraining": ("#999999", "-"),
    "mlm": ("#000000", "-"),
    "rcs": ("#56b4e9", "-"),
    "ccs": ("#009e73", "-"),
    "rvs": ("#e69f00", "-"),
    "cvs": ("#cc79a7", "-"),
    "logistic_regression": ("#0072b2", "--"),
    "demographics": ("#999999", ":"),
    "random_forest": ("#009e73", ":"),
    "gradient_boosting": ("#cc79a7", "--"),
    "mlp": ("#e69f00", ":"),
    "bigru": ("#56b4e9", "--"),
    "uniform": ("#999999", ":"),
}
GUIDE: dict[str, Any] = {"color": "#b8bfc7", "linewidth": 1, "zorder": 0}
PANEL = (4.6, 3.7)

Json = dict[str, Any]


def style() -> AbstractContextManager[None]:
    return mpl.rc_context(
        {
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.titlesize": 10,
            "figure.constrained_layout.use": True,
            "font.size": 9,
            "legend.fontsize": 8,
            "legend.frameon": False,
            "legend.handlelength": 3,
            "lines.linewidth": 1.2,
            "lines.markersize": 3,
            "svg.fonttype": "none",
            "svg.hashsalt": "toobert",
            # A task's name is the user's text, and a dollar sign in it starts no formula.
            "text.parse_math": False,
        }
    )


def percent(share: float, _tick: object = None) -> str:
    return f"{round(100 * share, 6):g}%"


def line(model: str) -> Json:
    colour, dashes = LINES.get(model, ("#cc79a7", "-"))
    return {"color": colour, "linestyle": dashes, "label": model_name(model), "marker": "o"}


def _roc(axes: Axes, curves: Json) -> None:
    axes.plot([0, 1], [0, 1], **GUIDE)
    for model, curve in curves.items():
        axes.plot([0, *curve["false_positive_rate"]], [0, *curve["sensitivity"]], **line(model))
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity")


def _precision_recall(axes: Axes, curves: Json) -> None:
    axes.axhline(next(iter(curves.values()))["precision"][-1], **GUIDE)
    for model, curve in curves.items():
        axes.plot(curve["sensitivity"], curve["precision"], **line(model))
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.02), ylim=(0, 1))


def _calibration(axes: Axes, curves: Json) -> None:
    top = 1.1 * max(max(*curve["predicted"], *curve["observed"]) for curve in curves.values())
    axes.plot([0, top], [0, top], **GUIDE)
    for model, curve in curves.items():
        axes.plot(curve["predicted"], curve["observed"], **line(model))
    axes.set(xlabel="Predicted risk", ylabel="Observed risk", xlim=(0, top), ylim=(0, top))
    axes.xaxis.set_major_formatter(percent)
    axes.yaxis.set_major_formatter(percent)


def _decision(axes: Axes, curves: Json) -> None:
    for model, curve in curves.items():
        axes.plot(curve["threshold"], curve["net_benefit"], **line(model))
    longest = max(curves.values(), key=lambda curve: len(curve["threshold"]))
    axes.plot(longest["threshold"], longest["treat_all"], **GUIDE, linestyle="-.", label="Treat everyone")
    axes.axhline(0, **GUIDE, label="Treat no one")
    top = 1.1 * max(1e-3, *(max(curve["net_benefit"]) for curve in curves.values()))
    axes.set(xlabel="Risk threshold", ylabel="Net benefit", ylim=(-top / 4, top))
    axes.xaxis.set_major_formatter(percent)


def _panel(draw: Callable[[Axes, Json], None], curves: Json) -> Figure | None:
    if not (shown := {model: curve for model, curve in curves.items() if curve}):
        return None
    is_crowded = len(shown) > 3
    figure = Figure(figsize=(PANEL[0], PANEL[1] + 0.8 * is_crowded))
    axes = figure.subplots()
    draw(axes, shown)
    if is_crowded:
        figure.legend(loc="outside lower center", ncols=3, fontsize=7, columnspacing=1)
    else:
        axes.legend()
    return figure


def ranking_figures(metrics: Json) -> dict[str, Figure | None]:
    curves = {name: model["curve"] for name, model in metrics["models"].items()}
    return {"ROC curve": _panel(_roc, curves), "Precision and recall": _panel(_precision_recall, curves)}


def risk_figures(metrics: Json) -> dict[str, Figure | None]:
    risks = {name: model["risk"] for name, model in metrics["models"].items() if model.get("risk")}
    return {
        title: _panel(draw, {name: risk[key] for name, risk in risks.items()})
        for title, draw, key in (
            ("Calibration curve", _calibration, "calibration_curve"),
            ("Decision curve", _decision, "decision_curve"),
        )
    }


def learning_figures(metrics: Json) -> Iterator[tuple[str, Figure]]:
    """A figure for each model and stage, with losses in one panel and other measures in a second."""
    for (model, stage), group in groupby(metrics["learning_curves"], lambda at: (at["model"], at["stage"])):
        points = list(group)
        measures = dict.fromkeys(
            key for at in points for key, value in at.items() if isinstance(value, float)
        )
        losses = [name for name in measures if name.endswith("loss")]
        shares = [name for name in measures if name.endswith(("auc", "accuracy"))]
        figure = Figure(figsize=(2 * PANEL[0], 2.4))
        for axes, names in zip(figure.subplots(1, 2), (losses, shares), strict=True):
            _learning(axes, points, names)
        yield f"{model_name(model)}: {stage.replace('finetuning', 'fine-tuning, one line a fold')}", figure


def _learning(axes: Axes, points: list[Json], measures: list[str]) -> None:
    if not measures:
        axes.set_visible(False)
        return
    for measure, colour in zip(measures, ("#0072b2", "#d55e00", "#009e73", "#cc79a7"), strict=False):
        label = measure.replace("held_out", "held-out").replace("_", " ")
        label = label.replace("auc", "AUC").replace("mlm", "held-out MLM")
        for _, group in groupby(points, lambda at: at.get("fold")):
            epochs, values = zip(*((at["epoch"], at.get(measure)) for at in group), strict=True)
            axes.plot(epochs, values, color=colour, linewidth=1, marker=".", label=label)
            label = "_only the first fold is listed"
    axes.set(xlabel="Epoch")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend()
