"""What training tells the user while it runs: one bar for the whole command, with the time left."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from ehrcommon.terminal import Terminal

# Under torchrun, only the first process speaks. Paths may hold brackets, so nothing is markup.
console = Terminal(
    stderr=True, markup=False, highlight=False, soft_wrap=True, quiet=os.environ.get("RANK", "0") != "0"
)
# A log file has no bar, and gets a line this often.
SECONDS_A_LINE = 20
# Before this share is done, the time left would be a guess.
FIRST_ESTIMATE = 0.03

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Bar(Progress):
    def __init__(self) -> None:
        title, left = (
            TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[left]}")
        )
        columns = BarColumn(), TaskProgressColumn(), left, title
        super().__init__(*columns, console=console, transient=True, disable=not console.is_terminal)
        self.task = self.add_task("", total=1, left="")
        self.started = self.last_line = time.monotonic()
        self.title = "Starting"

    def show(self, title: str, done: float) -> None:
        """A part without a title goes on under the last one."""
        now, left, self.title = time.monotonic(), "", title or self.title
        if done >= FIRST_ESTIMATE:
            left = f"about {_duration((now - self.started) * (1 - done) / done)} left"
        self.update(self.task, description=self.title, completed=done, left=left)
        if self.disable and now - self.last_line >= SECONDS_A_LINE:
            console.print(f"{self.title}. {done:.0%} of the work is done{', with ' * bool(left)}{left}.")
            self.last_line = now


@dataclass
class _Part:
    """A stretch of the bar."""

    bar: _Bar
    start: float = 0.0
    length: float = 1.0
    done: float = 0.0  # its own share

    @property
    def reached(self) -> float:
        return self.start + self.length * self.done


_parts: list[_Part] = []


@contextmanager
def part(share: float = 1.0, title: str = "") -> Iterator[None]:
    """The next `share` of the enclosing part, or as much as is left of it. The outermost shows the bar."""
    with ExitStack() as stack:
        outer = _parts[-1] if _parts else _Part(stack.enter_context(_Bar()))
        share = min(share, 1 - outer.done)
        _parts.append(_Part(outer.bar, outer.reached, share * outer.length))
        stack.callback(_parts.pop)
        outer.bar.show(title, outer.reached)
        yield
        outer.done += share


def reach(done: float) -> None:
    """So much of the current part is done."""
    if _parts:
        _parts[-1].done = done
        _parts[-1].bar.show("", _parts[-1].reached)


def in_parts(items: Sequence[Item], work: Callable[[Item], Result]) -> list[Result]:
    """Divides what is left of the current part equally."""
    results = []
    with part():
        for item in items:
            with part(1 / len(items)):
                results.append(work(item))
    return results


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(5, 5 * round(seconds / 5))} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:.1f} hours"
