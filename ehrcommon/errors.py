"""Failures that the user can put right, and how a command line reports them."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class UserError(Exception):
    """Its message names the cause, and never holds a value from a patient's row."""


def invalid_fields(what: object, error: "ValidationError") -> UserError:
    problems = (
        f"  {'.'.join(map(str, problem['loc'])) or 'as a whole'}: "
        + problem["msg"].removeprefix("Value error, ")
        for problem in error.errors()
    )
    return UserError("\n".join([f"{what} is not valid:", *problems]))


def run_command_line(app: Callable[[], object]) -> None:
    try:
        app()
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
