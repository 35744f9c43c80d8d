"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from ehrcommon.options import threads_option

Cohort = Annotated[Path, Argument(help="A cohort folder.")]
Run = Annotated[Path, Argument(help="A folder that toobert train or finetune wrote.")]
Out = Annotated[Path, Option(help="The folder to write.")]
OutFile = Annotated[Path, Option(help="The Parquet file to write.")]
Objective = Annotated[
    Literal["auto", "mlm", "rcs", "ccs", "rvs", "cvs"] | None,
    Option(
        help="Masked codes alone, or with random or conditional swaps of codes or visits. "
        "[default: auto, which is ccs, or rvs for very long records]"
    ),
]
Preset = Annotated[
    Literal["default", "paper"] | None,
    Option(help="paper: the paper's model and optimiser, fine-tuned on its 20% split."),
]
SettingsFile = Annotated[Path | None, Option("--settings", help="A TOML file of further settings.")]
Seed = Annotated[int | None, Option(help="The same seed gives the same model.")]
Epochs = Annotated[int | None, Option(help="The most epochs of pretraining.")]
SwapRate = Annotated[float | None, Option(help="The share of codes or visits that are swapped.")]
Device = Annotated[Literal["auto", "cpu", "cuda"] | None, Option(help="[default: CUDA if there is any]")]
Threads = Annotated[
    int | None, threads_option("MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
]
MaxUnknown = Annotated[
    float, Option(min=0, max=1, help="Refuse a cohort in which a larger share of the tokens is unknown.")
]
