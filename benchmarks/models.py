"""How long `toobert` takes."""

import os
import shutil
from pathlib import Path

import toobert
from benchmarks import real_cohorts
from benchmarks.pretraining import measure
from benchmarks.sources import MDC, MIMIC, SMALL, a_patient, hf_cohort
from benchmarks.timing import Bench


def pretraining(bench: Bench) -> None:
    """Trajectories a second for the paper's model, beside ordinary PyTorch."""
    print("| Limit | Objective | Ordinary PyTorch | toobert | Times |\n|--:|---|--:|--:|--:|")
    for source in (MIMIC, MDC):
        cohort = bench.folder / hf_cohort(bench, source)
        for row in measure(cohort, objectives=["ccs", "rvs"], presets=["paper"], patients=3000):
            rates = f"{row['ordinary']:,.0f} | {row['toobert']:,.0f} | {row['speedup']:.1f}"
            print(f"| {row['limit']} | {row['objective']} | {rates} |", flush=True)


def training(bench: Bench) -> None:
    """Training and using a model. The small cohort has so few outcomes that it is cross-validated."""
    for source in (SMALL, MDC):
        cohort, run = hf_cohort(bench, source), f"runs/{source[0]}"
        shutil.rmtree(bench.folder / run, ignore_errors=True)
        bench.time(f"toobert train {cohort} --out {run}")
        bench.time(f"toobert predict {run} {cohort} --out predict.parquet")
        bench.time(f"toobert forecast {run} {cohort} --outcome hf=ICD10/I50 --out forecast.parquet")
        bench.time(f"toobert explain {run} {cohort} --patient {a_patient(bench, cohort)}")
        folders = bench.folder / run, bench.folder / cohort
        # The first call in a process also imports LightGBM.
        toobert.predict(*folders)
        bench.call(f"`toobert.predict` on {cohort}", toobert.predict, *folders)
    bench.time(f"toobert evaluate {cohort} --run {run} --out evaluation")
    if data := os.environ.get("EHRPREP_TEST_DATA"):
        heart = real_cohorts.meps(bench, Path(data).resolve(), "heart")
        bench.time(f"toobert train cohorts/{heart.name} --out runs/{heart.name}")


def experiments(bench: Bench) -> None:
    """The four experiments with few epochs."""
    shutil.rmtree(bench.folder / "experiments", ignore_errors=True)
    shutil.copy(Path(__file__).parents[1] / "examples" / "codes-alone.toml", bench.folder)
    settings = "--settings codes-alone.toml"
    bench.run(f"ehrprep build-cohort --task hf-paper --source {bench.source(*MDC)}")
    for cohort, pretraining, finetuning in ((hf_cohort(bench, SMALL), 1, 1), ("cohorts/hf-paper", 4, 3)):
        for experiment in ("table", "sample-size", "attention"):
            epochs = f"--epochs {pretraining} --finetune-epochs {finetuning} {settings}"
            bench.time(f"toobert experiment {experiment} {cohort} {epochs}")
        bench.time(f"toobert experiment swaps {cohort} --epochs {pretraining} --rates 0.2,0.5 {settings}")
