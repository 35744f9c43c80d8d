"""What the two command lines have in common."""

import os
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperGroup

HideUpTo = Annotated[int, Option(min=0, help="The report hides counts from 1 to this.")]


class Commands(TyperGroup):
    """Lists each command with its whole first sentence, which typer would cut off at the end of the line."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for command in self.commands.values():
            command.short_help = (command.help or "").partition(". ")[0].removesuffix(".") + "."
        super().format_commands(ctx, formatter)


def new_app(program: str, purpose: str) -> typer.Typer:
    # A traceback's local variables could hold patient data.
    app = typer.Typer(
        cls=Commands,
        help=purpose,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )

    def show_version(is_asked: bool) -> None:
        if is_asked:
            from importlib.metadata import version

            # Both programs come in one distribution.
            print(program, version("ehrprep"))
            raise typer.Exit

    flag = Option("--version", callback=show_version, is_eager=True, help="Show the version and exit.")

    @app.callback()
    def before_any_command(version: Annotated[bool, flag] = False) -> None:
        pass

    return app


def threads_option(*variables: str) -> typer.models.OptionInfo:
    """Libraries read these environment variables when they load, which is after the options are parsed."""

    def limit(threads: int | None) -> int | None:
        if threads:
            threads = min(threads, os.cpu_count() or threads)
            # PyTorch, PyArrow and most builds of BLAS follow OpenMP's.
            os.environ.update(
                dict.fromkeys(("OMP_NUM_THREADS", "ARROW_IO_THREADS", *variables), str(threads))
            )
        return threads

    return Option(min=1, metavar="N", callback=limit, help="Compute with this many cores. [default: all]")
