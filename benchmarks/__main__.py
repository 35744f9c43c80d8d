"""Runs the benchmarks, on simulated data but for `real`, and prints Markdown tables."""

import os
import platform
import shutil
from pathlib import Path
from typing import Annotated

import pyarrow.parquet as pq
import typer

from benchmarks import aces, meds_baseline
from benchmarks.laboratory import laboratory
from benchmarks.timing import Bench, timed

MDC_PATIENTS = 29_700
MIMIC = ("mimic", "mimic4 --patients 299712")
MDC = ("mdc", "mdc")
SMALL = ("small", "mdc --patients 2000")


def cohorts(bench: Bench) -> None:
    """Cold and cached builds at the size of MIMIC-IV 2.2 and of MDC, beside gzip and the alternative."""
    mimic, mdc = bench.source(*MIMIC), bench.source(*MDC)
    tables = [f"{mimic}/hosp/{name}.csv.gz" for name in ("admissions", "diagnoses_icd", "prescriptions")]
    bench.show(
        "`gzip -t` on admissions, diagnoses and prescriptions", timed(["gzip", "-t", *tables], bench.folder)
    )
    for source, first, second in ((mimic, "hf", "pls"), (mdc, "ad", "hf")):
        build = f"ehrprep build-cohort --source {source} --out cohorts/{source} --task"
        bench.time(f"{build} {first} --no-cache", repeats=3)
        bench.run(f"{build} {first}")
        bench.time(f"{build} {second}", repeats=3)
    converted, labelled = meds_baseline.measure(bench.folder, bench.folder / mimic)
    bench.show("meds_etl 0.3.11 alone", converted)
    bench.show("meds_etl with ACES 0.7.3", converted + labelled)


def labels(bench: Bench) -> None:
    """Three tasks beside ACES, whose samples and labels must equal ours."""
    aces.compare(bench, bench.folder / bench.source("mimic-20k", "mimic4 --patients 20000") / "hosp")


def commands(bench: Bench) -> None:
    """Every other ehrprep command, small and large."""
    for program in ("ehrprep", "toobert"):
        bench.time(f"{program} --help", repeats=5)
    for source in (bench.source(*SMALL), bench.source("sas", "mdc --format sas7bdat"), bench.source(*MIMIC)):
        cohort = f"cohorts/{source}"
        bench.time(f"ehrprep inspect --source {source}")
        bench.time(
            f"ehrprep build-cohort --task hf --min-visits 5 --no-cache --source {source} --out {cohort}"
        )
        for command in ("validate", "report", "export"):
            bench.time(f"ehrprep {command} {cohort}")
        bench.time(f"ehrprep show {cohort} --patient {_a_patient(bench, cohort)}")


def pretraining(bench: Bench) -> None:
    """Trajectories a second for each objective, beside ordinary PyTorch."""
    from benchmarks.pretraining import measure

    print("| Limit | Objective | Preset | Ordinary PyTorch | toobert | Times |\n|--:|---|---|--:|--:|--:|")
    for source in (MIMIC, MDC):
        for row in measure(bench.folder / _cohort(bench, source)):
            rates = f"{row['ordinary']:,.0f} | {row['toobert']:,.0f} | {row['speedup']:.1f}"
            print(f"| {row['limit']} | {row['objective']} | {row['preset']} | {rates} |", flush=True)


def training(bench: Bench) -> None:
    """Training and using a model, small and large."""
    for source in (SMALL, MDC):
        cohort, run = _cohort(bench, source), f"runs/{source[0]}"
        shutil.rmtree(bench.folder / run, ignore_errors=True)
        bench.time(f"toobert train {cohort} --out {run}")
        for command in ("predict", "embed"):
            bench.time(f"toobert {command} {run} {cohort} --out {command}.parquet")
        bench.time(f"toobert explain {run} {cohort} --patient {_a_patient(bench, cohort)}")


def experiments(bench: Bench) -> None:
    """The four experiments with few epochs."""
    shutil.rmtree(bench.folder / "experiments", ignore_errors=True)
    shutil.copy(Path(__file__).parents[1] / "examples" / "codes-alone.toml", bench.folder)
    settings = "--settings codes-alone.toml"
    bench.run(f"ehrprep build-cohort --task hf-paper --source {bench.source(*MDC)}")
    for cohort, pretraining, finetuning in ((_cohort(bench, SMALL), 1, 1), ("cohorts/hf-paper", 4, 3)):
        for experiment in ("table", "sample-size", "attention"):
            epochs = f"--epochs {pretraining} --finetune-epochs {finetuning} {settings}"
            bench.time(f"toobert experiment {experiment} {cohort} {epochs}")
        bench.time(f"toobert experiment swaps {cohort} --epochs {pretraining} --rates 0.2,0.5 {settings}")


def ideas(bench: Bench) -> None:
    """Each idea in the default model, on three seeds of each shape. It takes hours without a GPU."""
    from benchmarks.ideas import VARIANTS, show, trials

    cohorts = [_cohort(bench, _seeded(shape, seed)) for shape in (MIMIC, MDC) for seed in (1, 2, 3)]
    show([trial for cohort in cohorts for trial in trials(bench.folder / cohort, list(VARIANTS))])


def accuracy(bench: Bench) -> None:
    """The defaults on five other seeds of each shape. It also takes hours."""
    from benchmarks.accuracy import resampled_aucs, run_scores, show, true_risk
    from toobert.labels.study import Study

    print("| Shape | AUC | Mean | Each seed |\n|---|---|--:|---|")
    for shape in (MIMIC, MDC):
        results = []
        for source in (_seeded(shape, seed) for seed in range(101, 106)):
            cohort = _cohort(bench, source)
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
    for source in (bench.source(*_seeded(MDC, seed)) for seed in (101, 102, 103)):
        cohort = build(bench, Path(source), f"{source}-metformin", task)
        bench.run(f"toobert train cohorts/{cohort.name} --out runs/{cohort.name}")
        results.append(cross_validated_aucs(Study.open(cohort), bench.folder / "runs" / cohort.name))
    show("New users of metformin", results)


def real(bench: Bench) -> None:
    """MEPS, NAFLD and UCI, from the folder that EHRPREP_TEST_DATA names. It takes half an hour."""
    from benchmarks.real import measure

    if "EHRPREP_TEST_DATA" not in os.environ:
        raise typer.BadParameter("Set EHRPREP_TEST_DATA to the folder of open data. See docs/accuracy.md.")
    measure(bench, Path(os.environ["EHRPREP_TEST_DATA"]).resolve())


def small_studies(bench: Bench) -> None:
    """Twenty studies of about 100 outcomes, each beside the truth. It takes about an hour."""
    from benchmarks.small_studies import measure
    from toobert import Settings

    measure(bench.folder, Settings())


def scale(bench: Bench) -> None:
    """Ten and a hundred times MDC within 4 GB. It needs about 30 GB of disk."""
    for times in (10, 100):
        source = bench.source(f"mdc-{times}", f"mdc --patients {times * MDC_PATIENTS}")
        options = f"--no-cache --memory-limit 4GB --source {source} --out cohorts/{source}"
        bench.time(f"ehrprep build-cohort --task ad {options}")


def _seeded(source: tuple[str, str], seed: int) -> tuple[str, str]:
    return f"{source[0]}-{seed}", f"{source[1]} --format parquet --seed {seed}"


def _cohort(bench: Bench, source: tuple[str, str]) -> str:
    cohort = f"cohorts/{source[0]}-hf"
    bench.run(
        f"ehrprep build-cohort --task hf --min-visits 5 --source {bench.source(*source)} --out {cohort}"
    )
    return cohort


def _a_patient(bench: Bench, cohort: str) -> str:
    return str(pq.read_table(bench.folder / cohort / "labelled.parquet", columns=["patient_id"])[0][0])


TIMINGS = (cohorts, labels, laboratory, commands, pretraining, training, experiments, scale)
PARTS = {part.__name__: part for part in (*TIMINGS, ideas, accuracy, borrowing, real, small_studies)}


def main(
    parts: Annotated[
        list[str] | None,
        typer.Argument(help=f"Any of {', '.join(PARTS)}. By default all but the last five."),
    ] = None,
    folder: Path = Path("bench"),
) -> None:
    if unknown := set(parts or ()) - PARTS.keys():
        raise typer.BadParameter(f"There is no part named {min(unknown)}.")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for name in parts or [part.__name__ for part in TIMINGS]:
        print(f"\n## {name}\n", flush=True)
        PARTS[name](Bench(folder))


if __name__ == "__main__":
    typer.run(main)
