"""How accurate the models are. These parts take from minutes to hours."""

import os
from pathlib import Path

import typer

from benchmarks.sources import MDC, MIMIC, hf_cohort, seeded
from benchmarks.timing import Bench


def ideas(bench: Bench) -> None:
    """Each idea in the default model, on three seeds of each shape. It takes hours without a GPU."""
    from benchmarks.ideas import VARIANTS, show, trials

    cohorts = [hf_cohort(bench, seeded(shape, seed)) for shape in (MIMIC, MDC) for seed in (1, 2, 3)]
    show([trial for cohort in cohorts for trial in trials(bench.folder / cohort, list(VARIANTS))])


def accuracy(bench: Bench) -> None:
    """The defaults on five other seeds of each shape. It takes an hour."""
    from benchmarks.accuracy import resampled_aucs, run_scores, show, true_risk
    from toobert.labels.study import Study

    print("| Shape | AUC | Mean | Each seed |\n|---|---|--:|---|")
    for shape in (MIMIC, MDC):
        results = []
        for source in (seeded(shape, seed) for seed in range(101, 106)):
            cohort = hf_cohort(bench, source)
            bench.run(f"toobert train {cohort} --out runs/{source[0]}")
            study = Study.open(bench.folder / cohort)
            truth = {"truth": true_risk(bench.folder / source[0], study)}
            results.append(resampled_aucs(study, run_scores(bench.folder / "runs" / source[0]) | truth))
        show(shape[0], results)


def borrowing(bench: Bench) -> None:
    """A study of about 1,000 patients inside each of three registers, cross-validated."""
    from benchmarks.accuracy import cross_validated_aucs, show
    from benchmarks.real_cohorts import build
    from toobert.labels.study import Study

    task = {
        "phenotypes": {"metformin": {"codes": {"ATC": ["A10BA02"]}}},
        "outcome": {"codes": {"ICD10": ["I50"]}},
        "horizon": {"index_event": "metformin", "clean_days": 365, "months": [12, 60], "max_age": 67},
    }
    results = []
    print("| Study | AUC | Mean | Each seed |\n|---|---|--:|---|")
    for source in (bench.source(*seeded(MDC, seed)) for seed in (101, 102, 103)):
        cohort = build(bench, Path(source), f"{source}-metformin", task)
        bench.run(f"toobert train cohorts/{cohort.name} --out runs/{cohort.name}")
        results.append(cross_validated_aucs(Study.open(cohort), bench.folder / "runs" / cohort.name))
    show("New users of metformin", results)


def real(bench: Bench) -> None:
    """MEPS, NAFLD and UCI, from the folder that EHRPREP_TEST_DATA names. It takes ten minutes."""
    from benchmarks.real import measure

    measure(bench, _open_data())


def objectives(bench: Bench) -> None:
    """What each part of the transformer adds on MEPS. It takes ten minutes."""
    from benchmarks.real import measure_parts

    measure_parts(bench, _open_data())


def _open_data() -> Path:
    if "EHRPREP_TEST_DATA" not in os.environ:
        raise typer.BadParameter("Set EHRPREP_TEST_DATA to the folder of open data. See docs/accuracy.md.")
    return Path(os.environ["EHRPREP_TEST_DATA"]).resolve()


def small_studies(bench: Bench) -> None:
    """Twenty studies of about 100 outcomes, each beside the truth. It takes half an hour."""
    from benchmarks.small_studies import measure
    from toobert import Settings

    measure(bench.folder, Settings())
