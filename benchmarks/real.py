"""The default model, its parts and `forecast` on real patients."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import toobert
from benchmarks import real_cohorts
from benchmarks.accuracy import Aucs, resampled_aucs, run_scores, show
from benchmarks.ideas import DEFAULTS, VARIANTS
from benchmarks.real_cohorts import MEPS_OUTCOMES
from benchmarks.timing import Bench
from toobert.inputs.cohort import load_cohort
from toobert.labels.calibration import calibration_slope
from toobert.labels.metrics import RESAMPLES, Scorer, interval
from toobert.labels.study import Study
from toobert.training.finetuning import finetune
from toobert.training.pretraining import pretrain

PARTS = (DEFAULTS, "No MLM", "No order", "No forecasting", "No hidden codes", "No key codes")


def measure(bench: Bench, data: Path) -> None:
    """The MEPS cohorts have the same records, so one pretrained model serves all eight."""
    runs, cohorts = bench.folder / "runs", [real_cohorts.meps(bench, data, name) for name in MEPS_OUTCOMES]
    toobert.pretrain(cohorts[0], runs / "meps")
    for cohort in cohorts:
        toobert.finetune(cohort, runs / "meps", runs / cohort.name)
    print("| Data | Measure | Mean | Each outcome |\n|---|---|--:|---|")
    show_meps(bench.folder)
    nafld = [real_cohorts.nafld(bench, data, name) for name in ("diabetes", "death")]
    for cohort in (*nafld, real_cohorts.uci(bench, data)):
        toobert.train(cohort, runs / cohort.name, toobert.Settings(cross_validate=False))
        show(cohort.name, [resampled_aucs(Study.open(cohort), run_scores(runs / cohort.name))])


class Households:
    """The MEPS outcomes share their people, so each resample draws the same households for all of them."""

    def __init__(self, folder: Path) -> None:
        people = pl.read_parquet(folder / "meps" / "people.parquet").filter(panel=17)
        numbers = people.select(pl.col("patient_id").cast(pl.String), pl.col("household").rank("dense") - 1)
        self.numbers, count = dict(numbers.rows()), people["household"].n_unique()
        draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
        self.copies = np.vstack([np.ones(count), draws]).T

    def of(self, study: Study) -> np.ndarray:
        return np.array(
            [self.numbers[one] for one in study.labelled["patient_id"].take(study.test).to_pylist()]
        )

    def aucs(self, study: Study, scores: np.ndarray) -> np.ndarray:
        return Scorer(study.labels[study.test], scores, study.weights[study.test])(
            self.copies[self.of(study)]
        )[0]


def measure_parts(bench: Bench, data: Path) -> None:
    """The transformer alone, on the first fold, with one part left out at a time."""
    cohorts = [real_cohorts.meps(bench, data, name) for name in MEPS_OUTCOMES]
    studies, households = [replace(Study.open(one), folds=[0]) for one in cohorts], Households(bench.folder)
    found = {}
    print("| Variant | Mean AUC | Less the default |\n|---|--:|--:|")
    for variant in PARTS:
        settings = toobert.Settings().changed(**VARIANTS[variant])
        with TemporaryDirectory() as work:
            model = pretrain(load_cohort(cohorts[0]), settings, Path(work))
            scores = [finetune(study, model, model.settings, Path(work)).logits.test[0] for study in studies]
        found[variant] = np.mean(list(map(households.aucs, studies, scores)), axis=0)
        gain, low, high = interval(found[variant] - found[DEFAULTS])
        print(
            f"| {variant} | {found[variant][0]:.4f} | {gain:+.4f} ({low:+.4f} to {high:+.4f}) |", flush=True
        )


def show_meps(folder: Path) -> None:
    households = Households(folder)
    results: list[Aucs] = []
    calibration: dict[str, list[tuple[float, float]]] = {}
    for name, (system, codes) in MEPS_OUTCOMES.items():
        cohort, run = folder / "cohorts" / f"meps-{name}", folder / "runs" / f"meps-{name}"
        study, prefixes = Study.open(cohort), [f"{system}/{code}" for code in codes]
        forecasts = toobert.forecast(run, cohort, 12, {name: prefixes})[name].to_numpy()
        scores = run_scores(run) | {"forecast": forecasts[study.test]}
        labels, weights, units = study.labels[study.test], study.weights[study.test], households.of(study)
        results.append({model: households.aucs(study, own) for model, own in scores.items()})
        for model, own in scores.items():
            ratio = (weights @ own) / (weights @ labels)
            calibration.setdefault(model, []).append(
                (calibration_slope(own, labels, weights, units)[0], ratio)
            )
    show("MEPS", results)
    for model, found in calibration.items():
        for title, values in zip(
            ("calibration slope", "expected / observed"), np.array(found).T, strict=True
        ):
            each = " ".join(f"{one:.2f}" for one in values)
            print(f"| MEPS | {model}: {title} | {values.mean():.2f} | {each} |")
