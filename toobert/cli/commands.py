"""`toobert`'s commands. Each imports what it needs, so that --help answers at once and --threads counts."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from ehrcommon.agreed import MAX_UNKNOWN_SHARE
from ehrcommon.errors import UserError
from ehrcommon.options import HideUpTo, new_app
from ehrcommon.shells import next_command
from toobert.experiments.cli import app as experiment_app
from toobert.forecasting.cli import forecast
from toobert.options import (
    Cohort,
    Device,
    Epochs,
    MaxUnknown,
    Objective,
    Out,
    OutFile,
    Preset,
    Seed,
    SettingsFile,
    SwapRate,
    Threads,
)

Model = Annotated[Path, Argument(help="A run's folder, or a model that toobert export wrote.")]

app = new_app("toobert", "Train TOO-BERT on a cohort that ehrprep built, and use the model.")
app.add_typer(experiment_app, name="experiment")
app.command()(forecast)


@app.command()
def train(
    cohort: Annotated[Path | None, Argument(help="[default: the only cohort under cohorts/]")] = None,
    out: Annotated[
        Path | None, Option(help="The folder to write. [default: runs/TASK, unless that is another cohort's]")
    ] = None,
    cross_validate: Annotated[
        bool | None,
        Option(
            "--cross-validate/--no-cross-validate",
            help="Evaluate on all patients, not on the test split. [default: under 300 outcomes]",
        ),
    ] = None,
    objective: Objective = None,
    preset: Preset = None,
    seed: Seed = None,
    epochs: Epochs = None,
    swap_rate: SwapRate = None,
    settings_file: SettingsFile = None,
    device: Device = None,
    threads: Threads = None,
    hide_up_to: HideUpTo = 10,
) -> None:
    """Pretrain, fine-tune and evaluate a model. If killed, run it again to resume."""
    from toobert.settings import resolve_settings

    pretraining = {"epochs": epochs, "swap_rate": swap_rate}
    settings = resolve_settings(
        preset, settings_file, objective=objective, seed=seed, device=device, pretraining=pretraining
    ).changed(cross_validate=cross_validate)
    cohort = cohort or _only_cohort()
    from toobert import workflow
    from toobert.use.naming import default_run

    out = out or default_run(cohort)
    _show_results(workflow.train(cohort, out, settings, hide_up_to), out)


@app.command()
def pretrain(
    cohort: Cohort,
    out: Out,
    objective: Objective = None,
    preset: Preset = None,
    seed: Seed = None,
    epochs: Epochs = None,
    swap_rate: SwapRate = None,
    start: Annotated[Path | None, Option("--from", help="A pretrained model to start from.")] = None,
    settings_file: SettingsFile = None,
    device: Device = None,
    threads: Threads = None,
) -> None:
    """Pretrain only. This also runs under torchrun."""
    from toobert import workflow
    from toobert.progress import console
    from toobert.settings import resolve_settings

    pretraining = {"epochs": epochs, "swap_rate": swap_rate}
    settings = resolve_settings(
        preset, settings_file, objective=objective, seed=seed, device=device, pretraining=pretraining
    )
    workflow.pretrain(cohort, out, settings, start)
    following = next_command("toobert", "finetune", cohort, "--from", out, "--out", "RUN")
    console.print(f"Wrote {out}.\n\n{following}", emoji=False)


@app.command()
def finetune(
    cohort: Cohort,
    pretrained: Annotated[Path, Option("--from", help="A pretrained model or an earlier run.")],
    out: Out,
    preset: Annotated[Literal["paper"] | None, Option(help="[default: as in pretraining]")] = None,
    seed: Seed = None,
    epochs: Annotated[int | None, Option(help="The most epochs of fine-tuning.")] = None,
    settings_file: SettingsFile = None,
    device: Device = None,
    threads: Threads = None,
    hide_up_to: HideUpTo = 10,
) -> None:
    """Fine-tune five folds from a pretrained model, and score the test patients."""
    from toobert import workflow
    from toobert.settings import resolve_settings

    base = workflow.inherited_settings(pretrained)
    settings = resolve_settings(
        preset, settings_file, base, seed=seed, device=device, finetuning={"epochs": epochs}
    )
    _show_results(workflow.finetune(cohort, pretrained, out, settings, hide_up_to), out)


@app.command()
def predict(
    run: Model,
    cohort: Cohort,
    out: Annotated[Path, Option(help="The Parquet or CSV file to write.")],
    layout: Annotated[
        Literal["plain", "meds"], Option("--format", help="meds: the columns that meds-evaluation reads.")
    ] = "plain",
    max_unknown: MaxUnknown = MAX_UNKNOWN_SHARE,
    device: Device = None,
    threads: Threads = None,
) -> None:
    """Score every sample of a cohort, with or without labels."""
    from toobert import scoring
    from toobert.evaluation.meds import meds_predictions

    scoring.check_writable(out, (".parquet",) if layout == "meds" else (".parquet", ".csv"))
    table = scoring.predict(run, cohort, max_unknown, device or "auto")
    rows = scoring.row_name(table)
    if layout == "meds":
        table = meds_predictions(table, table["score"].to_numpy())
    scoring.write_patients(table, out)
    print(f"Wrote scores for {len(table):,} {rows} to {out}.")


@app.command()
def evaluate(
    cohort: Cohort,
    out: Out,
    run: Annotated[Path | None, Option(help="A run's folder, or an exported model.")] = None,
    scores: Annotated[
        Path | None, Option(help="A CSV or Parquet file: patient_id, and a column for each model.")
    ] = None,
    recalibrate: Annotated[
        bool, Option("--recalibrate", help="Refit intercept and slope, and save the model with them.")
    ] = False,
    hide_up_to: HideUpTo = 10,
    max_unknown: MaxUnknown = MAX_UNKNOWN_SHARE,
    device: Device = None,
    threads: Threads = None,
) -> None:
    """Evaluate a trained model, or your own scores, on a labelled cohort."""
    from toobert.use import validation

    metrics = validation.evaluate(
        cohort,
        out,
        run=run,
        scores=scores,
        recalibrate=recalibrate,
        hide_up_to=hide_up_to,
        max_unknown=max_unknown,
        device=device or "auto",
    )
    _show_results(metrics, out)
    if recalibrate:
        print(f"{out} is also the recalibrated model, for predict, explain and export.")


@app.command()
def export(
    run: Model,
    out: Annotated[Path, Option(help="The file to write, such as model.zip.")],
    cohort: Annotated[
        Path | None, Option(help="Its training cohort. Only a run of an earlier release needs it.")
    ] = None,
) -> None:
    """Write a model as one file, with no patient's id and no small count."""
    from toobert.use import exporting

    exporting.export(run, out, cohort)
    print(f"Wrote {out}. It is a zip file, and its model_card.md says what it holds.")


@app.command()
def embed(
    run: Annotated[Path, Argument(help="A run, an exported model or a pretrained one.")],
    cohort: Cohort,
    out: OutFile,
    max_unknown: MaxUnknown = MAX_UNKNOWN_SHARE,
    device: Device = None,
    threads: Threads = None,
) -> None:
    """Write one vector for each sample of a cohort."""
    from toobert import scoring

    scoring.check_writable(out)
    table = scoring.embed(run, cohort, max_unknown, device or "auto")
    scoring.write_patients(table, out)
    print(f"Wrote vectors for {len(table):,} {scoring.row_name(table)} to {out}.")


@app.command()
def explain(
    run: Model,
    cohort: Cohort,
    patient: Annotated[str, Option(help="A patient's id.")],
    sample: Annotated[
        int | None, Option(help="Which of their samples, from 0. [default: the latest]")
    ] = None,
    out: Annotated[
        Path | None, Option(help="Also write a printable page with a timeline, as FILE.html.")
    ] = None,
    threads: Threads = None,
) -> None:
    """Show which codes, visits and covariates moved one patient's score."""
    from ehrcommon.terminal import Terminal
    from toobert.explain import explain_patient

    explanation = explain_patient(run, cohort, patient, sample)
    Terminal().print(explanation)
    if out:
        explanation.write_page(out)
        print(f"Wrote {out}. It is patient data.")


def _only_cohort() -> Path:
    found = sorted(path.parent for path in Path("cohorts").glob("[!.]*/manifest.json"))
    if not found:
        raise UserError("There is no cohort under cohorts/. Name one, or make one with ehrprep build-cohort.")
    if len(found) > 1:
        raise UserError(f"There are several cohorts, so name one: {', '.join(map(str, found))}.")
    return found[0]


def _show_results(metrics: dict[str, Any], out: Path) -> None:
    from ehrcommon.terminal import Terminal
    from toobert.evaluation.report import summary_table

    Terminal().print(summary_table(metrics))
    print(f"Open {out / 'exact' / 'report.html'} for the exact results, which stay on the server.")
    print(f"{out / 'report.html'} may leave it.")
