"""Failures that the user can put right, and how a command line reports them."""

import errno
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

# A full disk, a full quota, and a limit on the size of one file.
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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
    except UserError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        if error.errno not in NO_ROOM:
            sys.exit(f"Error: {error}")
        advice = (
            "The disk, or ulimit -f, limits the size of a file. Raise the limit, or use another disk."
            if error.errno == errno.EFBIG
            else "Free some space there, or use another disk."
        )
        sys.exit(
            f"Error: Cannot write to {error.filename or 'the output'}: {os.strerror(error.errno)}. {advice}"
        )
