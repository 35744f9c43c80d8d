"""Runs the benchmarks, on simulated data but for `real`, and prints Markdown tables."""

import os
import platform
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.athena import athena
from benchmarks.builds import cohorts, commands, designs, hundredfold, labels, tenfold
from benchmarks.laboratory import laboratory
from benchmarks.models import experiments, pretraining, training
from benchmarks.quality import accuracy, borrowing, ideas, objectives, real, small_studies
from benchmarks.small_files import small_files
from benchmarks.timing import Bench
from benchmarks.vocabulary import vocabulary

USUAL = (cohorts, designs, training, pretraining, labels, small_files, vocabulary, athena)
LONG = (commands, laboratory, experiments, tenfold, hundredfold)
ACCURACY = (real, objectives, accuracy, borrowing, ideas, small_studies)
PARTS = {part.__name__: part for part in (*USUAL, *LONG, *ACCURACY)}


def main(
    parts: Annotated[
        list[str] | None,
        typer.Argument(help=f"Any of {', '.join(PARTS)}. By default those up to athena."),
    ] = None,
    folder: Path = Path("bench"),
) -> None:
    if unknown := set(parts or ()) - PARTS.keys():
        raise typer.BadParameter(f"There is no part named {min(unknown)}.")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for name in parts or [part.__name__ for part in USUAL]:
        print(f"\n## {name}\n", flush=True)
        PARTS[name](Bench(folder))


if __name__ == "__main__":
    typer.run(main)
