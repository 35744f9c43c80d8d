"""`ehrprep`'s commands. Each imports what it needs, so that --help answers at once and --threads counts."""

import json
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from ehrcommon.errors import UserError
from ehrcommon.options import HideUpTo, new_app
from ehrcommon.shells import next_command
from ehrprep.cli.options import (
    CohortFolder,
    DrugMap,
    ExtraTokens,
    FollowUpEnd,
    IcdMap,
    MemoryLimit,
    NdcDirectory,
    NoCache,
    SourceFolder,
    TaskName,
    Threads,
)
from ehrprep.cli.printing import print_codes, print_cohort, print_reports, showing_progress

app = new_app("ehrprep", "Raw hospital and register tables to a validated cohort.")


@app.command()
def simulate(
    kind: Annotated[Literal["mdc", "mimic4"], Argument(help="A Swedish register delivery, or MIMIC-IV.")],
    out: Path = Path("data"),
    patients: Annotated[int | None, Option(help="By default 29,700 for mdc and 20,000 for mimic4.")] = None,
    seed: int = 0,
    file_format: Annotated[
        str | None,
        Option(
            "--format",
            help="mdc: parquet, sas7bdat, dta, tsv, csv, tsv.gz, csv.gz. mimic4: csv.gz, csv, parquet.",
        ),
    ] = None,
    random_outcomes: Annotated[
        bool, Option("--random-outcomes", help="Nothing predicts the outcomes.")
    ] = False,
    emigration_rate: Annotated[float, Option(help="Per person and year. It censors follow-up.")] = 0.001,
    threads: Threads = None,
) -> None:
    """Write simulated raw tables, with their true risks."""
    from ehrprep.simulate import simulate

    summary = simulate(kind, out, patients, seed, file_format, random_outcomes, emigration_rate)
    print(f"Simulated {summary.patients:,} patients: {sum(summary.rows.values()):,} rows in {out}.")
    source: list[str | Path] = [] if out == Path("data") else ["--source", out]
    task = "ad" if kind == "mdc" else "hf"
    print("", next_command("ehrprep", "build-cohort", "--task", task, *source), sep="\n")


@app.command()
def download(
    name: Annotated[Literal["mimic-iv-demo"], Argument(help="100 real patients, open to all.")],
    out: Path = Path("data"),
    mirror: Annotated[str | None, Option(metavar="URL", help="A copy of the release's folder.")] = None,
) -> None:
    """Fetch open data from PhysioNet. No other command uses the network."""
    from ehrprep.download import CREDIT, DEMO_URL, download_demo

    download_demo(out, mirror or DEMO_URL)
    small = ["--min-visits", "2", "--min-code-count", "1", "--matching", "none"]
    print(f"Downloaded {name} to {out}, and verified its checksums.\n{CREDIT}")
    print("", next_command("ehrprep", "build-cohort", "--task", "pls", "--source", out, *small), sep="\n")


@app.command()
def inspect(
    source: SourceFolder = Path("data"),
    every_row: Annotated[bool, Option("--all", help="Read large files to their end.")] = False,
    extra_tokens: ExtraTokens = None,
    task: TaskName = None,
    follow_up_end: FollowUpEnd = None,
    drug_map: DrugMap = None,
    ndc_directory: NdcDirectory = None,
    icd_map: IcdMap = None,
    memory_limit: MemoryLimit = None,
    threads: Threads = None,
    no_cache: NoCache = False,
) -> None:
    """Show which files and columns are recognised or, with --task, whom each rule would find."""
    if task:
        from ehrprep import Options, Preview, load_task

        with showing_progress() as progress:
            options = Options(
                drug_map,
                ndc_directory,
                icd_map,
                memory_limit,
                not no_cache,
                progress=progress,
                follow_up_end=follow_up_end,
                threads=threads,
            )
            preview = Preview(load_task(task, extra_tokens=extra_tokens), source, options)
        return print(preview)
    from ehrprep.inspection import Inspection

    inspection = Inspection(source, every_row, extra_tokens or ())
    print(inspection, end="\n\n", flush=True)
    if inspection.problems:
        raise UserError("\n".join(inspection.problems))
    print("Nothing here would stop a build.")


@app.command()
def codes(
    words: Annotated[list[str], Argument(help="Words of a description, or the start of a code.")],
    source: SourceFolder = Path("data"),
    limit: Annotated[int, Option(min=1, help="How many codes to show.")] = 50,
    extra_tokens: Annotated[
        str | None, Option(metavar="KINDS", help="Also search procedures, labs, or procedures,labs.")
    ] = None,
    drug_map: DrugMap = None,
    ndc_directory: NdcDirectory = None,
    memory_limit: MemoryLimit = None,
    threads: Threads = None,
    no_cache: NoCache = False,
) -> None:
    """Search the source's codes and their descriptions, and count the patients who have each."""
    from ehrprep import Options, search_codes

    with showing_progress() as progress:
        options = Options(
            drug_map, ndc_directory, None, memory_limit, not no_cache, progress=progress, threads=threads
        )
        found = search_codes(" ".join(words), source, options, extra_tokens or ())
    print_codes(found, limit)


@app.command()
def build_cohort(
    task: TaskName = None,
    source: SourceFolder = Path("data"),
    out: Annotated[Path | None, Option(help="By default cohorts/TASK.")] = None,
    min_visits: Annotated[int | None, Option(help="Visits that a sample needs.")] = None,
    min_code_count: Annotated[int | None, Option(help="Visits that a token needs. By default 20.")] = None,
    matching: Annotated[Literal["length", "paper", "none"] | None, Option(help="By default length.")] = None,
    window_months: Annotated[int | None, Option(help="The length of a register visit. By default 6.")] = None,
    index_date: Annotated[
        datetime | None, Option(formats=["%Y-%m-%d", "%Y%m%d"], metavar="DATE", help="Predict from this day.")
    ] = None,
    horizon_months: Annotated[int | None, Option(help="Predict this far past the index date.")] = None,
    seed: Annotated[int | None, Option(help="Decides the split, matching and folds. By default 0.")] = None,
    extra_tokens: ExtraTokens = None,
    like: Annotated[
        Path | None, Option(help="Build histories to score, with the rules of this cohort or model.")
    ] = None,
    labels: Annotated[
        bool, Option("--labels", help="With --like: label them too, to validate a model.")
    ] = False,
    index_table: Annotated[Path | None, Option(help="With --like: the new patients' index dates.")] = None,
    covariates: Annotated[
        list[Path] | None, Option(metavar="FILE", help="With --like: the new patients' covariates.")
    ] = None,
    follow_up_end: FollowUpEnd = None,
    drug_map: DrugMap = None,
    ndc_directory: NdcDirectory = None,
    icd_map: IcdMap = None,
    memory_limit: MemoryLimit = None,
    threads: Threads = None,
    no_cache: NoCache = False,
    hide_up_to: HideUpTo = 10,
) -> None:
    """Build a cohort, validate it and write its data quality report."""
    from ehrprep.quality.engine import evaluate, started_early
    from ehrprep.resources import has_room_for_a_child

    rules = {
        "min_visits": min_visits,
        "min_code_count": min_code_count,
        "matching": matching,
        "window_months": window_months,
        "horizon_months": horizon_months,
        "seed": seed,
        "extra_tokens": extra_tokens,
    }
    if (task is None) == (like is None):
        raise UserError("Give either --task, or --like to score new patients.")
    if like and set(rules.values()) != {None}:
        raise UserError("With --like, the rules are the trained cohort's. Only --index-date can differ.")
    if task and (index_table or covariates or labels):
        raise UserError(
            "--labels, --index-table and --covariates go with --like. A task names its tables in its file."
        )
    judge = started_early() if has_room_for_a_child(memory_limit) else nullcontext(evaluate)
    with judge as engine, showing_progress() as progress:
        from ehrprep import build
        from ehrprep.tasks.loading import load_task

        day = index_date.date() if index_date else None
        options = build.Options(
            drug_map,
            ndc_directory,
            icd_map,
            memory_limit,
            not no_cache,
            hide_up_to,
            progress,
            engine,
            follow_up_end,
            threads=threads,
        )
        if like:
            out = out or Path(
                "to-validate" if labels else "to-score",
                like.resolve().stem if like.is_file() else like.resolve().name,
            )
            cohort = build.build_for_scoring(
                like, source, out, day, options, index_table, covariates or (), labels
            )
        else:
            loaded = load_task(str(task), day, **rules)  # type: ignore[arg-type]
            cohort = build.build_cohort(loaded, source, out or Path("cohorts", loaded.name), options)
    print_cohort(cohort)


@app.command()
def validate(
    cohort: CohortFolder,
    as_json: Annotated[bool, Option("--json", help="Print JSON for a pipeline.")] = False,
    threads: Threads = None,
) -> None:
    """Check a cohort against its saved suite. Exits with 1 if a check fails or cannot run."""
    from ehrprep.quality.engine import started_early

    with started_early() as engine:
        from ehrcommon.terminal import Terminal
        from ehrprep.quality.validation import validate

        validation = validate(cohort, engine=engine)
    if as_json:
        print(json.dumps({"passed": validation.passed, "checks": validation.to_json()}, indent=2))
    else:
        Terminal().print(validation.table(), validation.summary())
    raise typer.Exit(0 if validation.passed else 1)


@app.command()
def report(cohort: CohortFolder, hide_up_to: HideUpTo = 10, threads: Threads = None) -> None:
    """Write a cohort's data quality report again."""
    from ehrprep.quality.engine import started_early

    with started_early() as engine:
        from ehrprep.quality.report import write_report
        from ehrprep.quality.validation import validate

        written = write_report(cohort, validate(cohort, engine=engine), hide_up_to)
    print_reports(cohort, written.attention)


@app.command()
def show(
    cohort: CohortFolder,
    patient: Annotated[str, Option(help="The patient's id.")],
    sample: Annotated[int | None, Option(help="Whose history to show. By default the latest.")] = None,
) -> None:
    """Print one patient's timeline, and the rule that included or excluded them."""
    from ehrprep.timeline import show_patient

    print(show_patient(cohort, patient, sample))


@app.command()
def export(
    cohort: CohortFolder,
    out: Annotated[Path | None, Option(help="By default meds/COHORT.")] = None,
    whole_records: Annotated[
        bool,
        Option("--whole-records", help="Include what the task cut or removed. A model could then cheat."),
    ] = False,
    threads: Threads = None,
) -> None:
    """Write a cohort as MEDS data, labels and splits."""
    from ehrprep.export import export_meds

    out = out or Path("meds", cohort.resolve().name)
    export_meds(cohort, out, whole_records)
    print(f"Wrote {out}.")
