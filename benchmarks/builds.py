"""How long `ehrprep` takes."""

import shutil
from pathlib import Path

import ehrprep
from benchmarks import aces, meds_baseline
from benchmarks.sources import MDC, MDC_PATIENTS, MIMIC, SMALL, SMALL_MIMIC, a_patient
from benchmarks.timing import Bench, timed

EXAMPLES = Path(__file__).parents[1] / "examples"
OUTCOMES = {"stroke": "{ICD10: [I63], ICD9: [434]}", "copd": "{ICD10: [J44], ICD9: [496]}"}
OUTCOMES |= {"fibrillation": "{ICD10: [I48], ICD9: [4273]}", "kidney": "{ICD10: [N18], ICD9: [585]}"}


def cohorts(bench: Bench) -> None:
    """Cold and cached builds at the size of MIMIC-IV 2.2 and of MDC, beside gzip and the alternative."""
    mimic, mdc = bench.source(*MIMIC), bench.source(*MDC)
    tables = [f"{mimic}/hosp/{name}.csv.gz" for name in ("admissions", "diagnoses_icd", "prescriptions")]
    bench.show(
        "`gzip -t` on admissions, diagnoses and prescriptions", timed(["gzip", "-t", *tables], bench.folder)
    )
    converted, labelled = meds_baseline.measure(bench.folder, bench.folder / mimic)
    bench.show("meds_etl 0.3.11 alone", converted)
    bench.show("meds_etl with ACES 0.7.3", converted + labelled)
    for name, codes in OUTCOMES.items():
        task = f"outcome: {{codes: {codes}}}\nmin_visits: {{stay: 3, window: 5}}\n"
        (bench.folder / f"{name}.yaml").write_text(task, encoding="utf-8")
    for source in (mimic, mdc):
        shutil.rmtree(bench.folder / "cohorts" / ".ehrprep-cache", ignore_errors=True)
        build = f"ehrprep build-cohort --source {source} --out cohorts/{source} --task"
        # Each task is new to the cache. The third differs from the second only in its outcome.
        for task in ("hf", "stroke.yaml", "copd.yaml"):
            bench.time(f"{build} {task}")
        bench.time(f"ehrprep inspect --source {source} --task fibrillation.yaml")
        # The first call in a process also imports Great Expectations.
        _in_python(bench, source, "copd")
        bench.call(
            f"`ehrprep.build_cohort`, another outcome on {source}", _in_python, bench, source, "kidney"
        )


def _in_python(bench: Bench, source: str, task: str) -> None:
    folder = bench.folder
    ehrprep.build_cohort(
        ehrprep.load_task(folder / f"{task}.yaml"), folder / source, folder / "cohorts" / source
    )


def designs(bench: Bench) -> None:
    """Phenotypes, a sample at every discharge, and every visit unmatched. The sources' events are cached."""
    for name in ("heart-failure.csv", "readmission-every-discharge.yaml"):
        shutil.copy(EXAMPLES / name, bench.folder)
    study = (EXAMPLES / "new-users.yaml").read_text(encoding="utf-8")
    for registers, hospital in ((SMALL, SMALL_MIMIC), (MDC, MIMIC)):
        (bench.folder / "new-users.yaml").write_text(study.replace("../data", registers[0]), encoding="utf-8")
        for source, tasks in (
            (bench.source(*registers), ["new-users.yaml", "hf --matching none"]),
            (bench.source(*hospital), ["readmission-every-discharge.yaml"]),
        ):
            bench.run(f"ehrprep inspect --source {source} --task pls")
            for task in tasks:
                bench.time(f"ehrprep build-cohort --source {source} --out cohorts/{source} --task {task}")


def labels(bench: Bench) -> None:
    """Three tasks beside ACES, whose samples and labels must equal ours."""
    aces.compare(bench, bench.folder / bench.source(*SMALL_MIMIC) / "hosp")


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
        bench.time(f"ehrprep show {cohort} --patient {a_patient(bench, cohort)}")


def tenfold(bench: Bench) -> None:
    _times_mdc(bench, 10)


def hundredfold(bench: Bench) -> None:
    """It needs about 30 GB of disk."""
    _times_mdc(bench, 100)


def _times_mdc(bench: Bench, times: int) -> None:
    source = bench.source(f"mdc-{times}", f"mdc --patients {times * MDC_PATIENTS}")
    options = f"--no-cache --memory-limit 4GB --source {source} --out cohorts/{source}"
    bench.time(f"ehrprep build-cohort --task ad {options}")
