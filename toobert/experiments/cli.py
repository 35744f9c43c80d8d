"""`toobert experiment`. Each command imports what it needs, so that --help answers at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from ehrcommon.errors import UserError
from ehrcommon.options import Commands, HideUpTo
from toobert.options import Cohort, Device, Epochs, Preset, Seed, SettingsFile, Threads

if TYPE_CHECKING:
    from toobert.experiments.workbench import Workbench

CHECKPOINTS = ".toobert-checkpoints"

app = typer.Typer(
    cls=Commands,
    help=f"The paper's experiments. Those written to one parent folder share {CHECKPOINTS} there, "
    "so each model is trained once, and a killed command resumes.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Out = Annotated[Path | None, Option(help="The folder to write. [default: experiments/COHORT-EXPERIMENT]")]
Models = Annotated[str, Option(help="Which models, such as logistic_regression,mlm,cvs.", show_default=False)]
FinetuneEpochs = Annotated[int | None, Option(help="The most epochs for each fold of a network.")]
Rates = Annotated[
    str, Option(help="Swap rates to choose among on the held-out folds, such as 0.2,0.5.", show_default=False)
]
WarmStart = Annotated[bool, Option("--warm-start", help="Start RCS from the weights of CCS.")]


@app.command()
def table(
    context: typer.Context,
    cohort: Cohort,
    out: Out = None,
    models: Models = "",
    rates: Rates = "",
    warm_start: WarmStart = False,
    epochs: Epochs = None,
    finetune_epochs: FinetuneEpochs = None,
    preset: Preset = None,
    settings_file: SettingsFile = None,
    seed: Seed = None,
    device: Device = None,
    threads: Threads = None,
    hide_up_to: HideUpTo = 10,
) -> None:
    """Compare seven baselines, the five objectives, forward selection and the blend on the same folds."""
    with _experiment(context) as (bench, folder):
        from toobert.experiments import table

        print(table.run(bench, folder, _items(models), hide_up_to))


@app.command()
def swaps(
    context: typer.Context,
    cohort: Cohort,
    out: Out = None,
    methods: Annotated[str, Option(help="Which swaps.")] = "rcs,ccs,rvs,cvs,rcs_from_ccs",
    rates: Annotated[str, Option(help="The shares of codes or visits to swap.")] = "0.1,0.3,0.5,0.8",
    epochs: Epochs = None,
    preset: Preset = None,
    settings_file: SettingsFile = None,
    seed: Seed = None,
    device: Device = None,
    threads: Threads = None,
) -> None:
    """Order accuracy against swap rate."""
    with _experiment(context) as (bench, folder):
        from toobert.experiments import swaps

        print(swaps.run(bench, folder, _items(methods)))


@app.command()
def sample_size(
    context: typer.Context,
    cohort: Cohort,
    out: Out = None,
    models: Models = "",
    shares: Annotated[str, Option(help="The shares of the labelled patients to use.")] = "0.1,0.2,0.5,1",
    rates: Rates = "",
    warm_start: WarmStart = False,
    epochs: Epochs = None,
    finetune_epochs: FinetuneEpochs = None,
    preset: Preset = None,
    settings_file: SettingsFile = None,
    seed: Seed = None,
    device: Device = None,
    threads: Threads = None,
) -> None:
    """Test AUC as the labelled data shrink."""
    with _experiment(context) as (bench, folder):
        from toobert.experiments import sample_size

        print(sample_size.run(bench, folder, _items(models), _shares("--shares", shares)))


@app.command()
def attention(
    context: typer.Context,
    cohort: Cohort,
    out: Out = None,
    models: Models = "",
    patient: Annotated[
        str | None, Option(help="Their latest sample is shown. [default: a test sample of median length]")
    ] = None,
    rates: Rates = "",
    warm_start: WarmStart = False,
    epochs: Epochs = None,
    finetune_epochs: FinetuneEpochs = None,
    preset: Preset = None,
    settings_file: SettingsFile = None,
    seed: Seed = None,
    device: Device = None,
    threads: Threads = None,
) -> None:
    """Heat maps and measures of fine-tuned models' attention. The output is patient data."""
    with _experiment(context) as (bench, folder):
        from toobert.experiments import attention

        print(attention.run(bench, folder, _items(models), patient))


@contextmanager
def _experiment(context: typer.Context) -> Iterator[tuple["Workbench", Path]]:
    """Reads the options that the commands share from `context`, and yields a draft of --out."""
    from ehrcommon.folders import replacing_folder
    from toobert.devices import launched_processes
    from toobert.evaluation.figures import style
    from toobert.experiments.workbench import Workbench
    from toobert.inputs.cohort import load_cohort
    from toobert.settings import resolve_settings

    options = context.params
    if launched_processes() > 1:
        raise UserError("Only toobert pretrain runs under torchrun.")
    settings = resolve_settings(
        options["preset"],
        Path(options["settings_file"]) if options["settings_file"] else None,
        seed=options["seed"],
        device=options["device"],
        pretraining={"epochs": options["epochs"]},
        finetuning={"epochs": options.get("finetune_epochs")},
    )
    rates = _shares("--rates", options["rates"] or str(settings.pretraining.swap_rate))
    cohort = load_cohort(Path(options["cohort"]))
    out = Path(options["out"] or Path("experiments", f"{cohort.path.resolve().name}-{context.info_name}"))
    checkpoints = out.resolve().with_name(CHECKPOINTS)
    with replacing_folder(out, f"{context.info_name} experiment") as draft, style():
        checkpoints.mkdir(mode=0o700, exist_ok=True)
        (draft / "settings.json").write_text(settings.model_dump_json(indent=2), encoding="utf-8")
        yield Workbench(cohort, settings, checkpoints, rates, options.get("warm_start", False)), draft
    print(f"Wrote {out}.")


def _items(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _shares(option: str, text: str) -> list[float]:
    try:
        shares = sorted({float(item) for item in _items(text)})
    except ValueError:
        shares = []
    if not shares or not all(0 < share <= 1 for share in shares):
        raise UserError(f"{option} takes numbers above 0 and up to 1, such as 0.2,0.5.")
    return shares
