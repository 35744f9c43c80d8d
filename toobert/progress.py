"""What training tells the user while it runs."""

import os

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

# Under torchrun, only the first process speaks. Paths may hold brackets, so nothing is markup.
console = Console(
    stderr=True, markup=False, highlight=False, soft_wrap=True, quiet=os.environ.get("RANK", "0") != "0"
)


def progress_bar() -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeRemainingColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


def describe(measures: dict[str, float | None]) -> str:
    return ", ".join(
        f"{name.replace('_', ' ')} {'undefined' if value is None else f'{value:.3f}'}"
        for name, value in measures.items()
        if name != "epoch"
    )
