"""Every model on the same labels, folds and test patients."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
from matplotlib.figure import Figure

from ehrcommon.errors import UserError
from toobert.evaluation import figures
from toobert.evaluation.report import write_evaluation
from toobert.evaluation.summary import Json
from toobert.evaluation.wording import model_name, with_interval, with_spread
from toobert.experiments.output import Row, about_labels, flat, title, write_figure, write_table
from toobert.experiments.workbench import MODELS, SWAP_METHODS, WITHOUT_TERMS, Workbench, chosen
from toobert.progress import in_parts

REFERENCES = {"logistic_regression": "Minus logistic regression", "mlm": "Minus MLM"}
NOTE = (
    "AUC on the test split. The ensemble is the mean score of the folds' models. Brackets hold 95% bootstrap "
    "intervals, paired for differences and not widened for the number of comparisons. "
    "The blend is what toobert train gives. A row named for an objective is the transformer alone."
)


def run(bench: Workbench, folder: Path, models: Sequence[str], hide_up_to: int) -> str:
    study = bench.study
    if not len(study.test):
        raise UserError(f"{bench.cohort.path} has no test patient to compare models on.")
    names = chosen(models or (MODELS if bench.settings.terms else WITHOUT_TERMS), MODELS)
    trained = dict(zip(names, in_parts(names, bench.train), strict=True))
    # The report is about the first model, which the settings fix before any test score is seen.
    preferred = ("toobert", bench.settings.objective, *SWAP_METHODS)
    first = next((model for model in preferred if model in trained), None)
    order = sorted(trained, key=lambda model: model != first)
    predictions = pa.concat_tables(study.predictions(model, trained[model].scores) for model in order)
    curves = [point for model in order for point in trained[model].curves]
    metrics = write_evaluation(folder, study, predictions, curves, hide_up_to)

    references = [name for name in REFERENCES if name in trained]
    numbers, readable = [], []
    for name, result in trained.items():
        model = metrics["models"][name]
        gaps = {reference: difference(metrics, name, reference) for reference in references}
        row: Row = {"model": name, "swap_rate": result.swap_rate}
        row |= {key: model[key] for key in ("auc_mean", "auc_sd")}
        estimates = {"auc": model["auc"], "auprc": model["auprc"]}
        for column, estimate in (estimates | {f"auc_minus_{key}": gap for key, gap in gaps.items()}).items():
            row |= flat(column, estimate)
        numbers.append(row)
        readable.append(
            {
                "Model": model_name(name) + (f" at {result.swap_rate:.0%}" if name in SWAP_METHODS else ""),
                "Folds, mean ± SD": with_spread(model),
                "Ensemble": with_interval(model["auc"]),
                **{REFERENCES[key]: with_interval(gap, "+.3f") * (key != name) for key, gap in gaps.items()},
            }
        )
    write_figure(folder / "table", _figure(numbers, references, title(bench.cohort)))
    return write_table(folder / "table", bench, numbers, readable, about_labels(bench, NOTE))


def difference(metrics: Json, model: str, reference: str) -> dict[str, float] | None:
    """The paired difference in AUC. `metrics` holds each pair one way round only."""
    gaps = {(pair["model"], pair["minus"]): pair["auc"] for pair in metrics["differences"]}
    if opposite := gaps.get((reference, model)):
        return {"value": -opposite["value"], "low": -opposite["high"], "high": -opposite["low"]}
    return gaps.get((model, reference))


def _figure(rows: list[Row], references: list[str], heading: str) -> Figure:
    panels = {"auc": "Ensemble AUC"} | {f"auc_minus_{name}": REFERENCES[name] for name in references}
    figure = Figure(figsize=(2 + 2.3 * len(panels), 1.1 + 0.27 * len(rows)))
    figure.suptitle(f"Test AUC with 95% intervals: {heading}")
    all_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (column, label) in zip(all_axes, panels.items(), strict=True):
        for place, row in enumerate(rows):
            if row[column] is not None:
                colour = figures.line(row["model"])["color"]
                axes.hlines(place, row[f"{column}_low"], row[f"{column}_high"], color=colour)
                axes.plot(row[column], place, "o", color=colour, markersize=5)
        axes.axvline(0.5 if column == "auc" else 0, **figures.GUIDE)
        axes.locator_params(axis="x", nbins=4)
        axes.set(xlabel=label, ylim=(len(rows) - 0.5, -0.5))
    all_axes[0].set_yticks(range(len(rows)), [model_name(row["model"]) for row in rows])
    return figure
