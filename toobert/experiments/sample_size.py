"""Test AUC as the labelled data shrink. Pretraining and the test split stay whole."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from toobert.evaluation import figures
from toobert.evaluation.summary import Json, fold_aucs
from toobert.evaluation.wording import model_name, with_spread
from toobert.experiments.output import about_labels, title, write_figure, write_table
from toobert.experiments.workbench import MODELS, PRETRAINED, Workbench, chosen
from toobert.progress import in_parts

DEFAULT_MODELS = ("logistic_regression", "mlp", *PRETRAINED)
NOTE = (
    "Test AUC, mean ± SD over the folds, by the share of labelled patients used for training and early "
    "stopping. Each share's patients are among the next one's."
)

Results = dict[str, dict[float, Json]]


def run(bench: Workbench, folder: Path, models: Sequence[str], shares: Sequence[float]) -> str:
    results: Results = {model: {} for model in chosen(models or DEFAULT_MODELS, MODELS)}

    def judge_at(share: float) -> None:
        smaller = replace(bench, share=share)
        labels, weights = smaller.study.labels[smaller.study.test], smaller.study.weights[smaller.study.test]
        for model, trained in zip(results, in_parts(list(results), smaller.train), strict=True):
            results[model][share] = fold_aucs(labels, trained.scores, weights)

    in_parts(shares, judge_at)
    numbers = [
        {"model": model, "share": share, "auc_mean": result["auc_mean"], "auc_sd": result["auc_sd"]}
        for model, by_share in results.items()
        for share, result in by_share.items()
    ]
    readable = [
        {"Model": model_name(model)}
        | {figures.percent(share): with_spread(by_share[share]) for share in shares}
        for model, by_share in results.items()
    ]
    write_figure(folder / "sample-size", _figure(results, np.array(shares), title(bench.cohort)))
    return write_table(folder / "sample-size", bench, numbers, readable, about_labels(bench, NOTE))


def _figure(results: Results, shares: np.ndarray, heading: str) -> Figure:
    figure = Figure(figsize=(6.6, 3.6))
    axes = figure.subplots()
    # Side by side, so that the bars of one share do not cover each other.
    nudges = 1.012 ** (np.arange(len(results)) - (len(results) - 1) / 2)
    for nudge, (model, by_share) in zip(nudges, results.items(), strict=True):
        means, spreads = np.array([[at["auc_mean"], at["auc_sd"]] for at in by_share.values()], dtype=float).T
        axes.errorbar(shares * nudge, means, spreads, elinewidth=0.8, **figures.line(model))
    axes.set(xscale="log", xlabel="Share of the labelled patients", ylabel="Test AUC, mean ± SD of folds")
    axes.set_xticks(shares, [figures.percent(share) for share in shares])
    axes.minorticks_off()
    figure.suptitle(f"AUC by sample size: {heading}")
    figure.legend(loc="outside right center")
    return figure
