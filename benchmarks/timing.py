"""Wall time and peak memory of a command, with its child processes."""

import contextlib
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import psutil

SAMPLE_SECONDS = 0.05


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_bytes: int

    def __add__(self, other: "Timing") -> "Timing":
        return Timing(self.seconds + other.seconds, max(self.peak_bytes, other.peak_bytes))


def timed(command: Sequence[object], folder: Path) -> Timing:
    peak, started = 0, time.perf_counter()
    with TemporaryFile() as log:
        process = psutil.Popen(list(map(str, command)), cwd=folder, stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(SAMPLE_SECONDS)
        seconds = time.perf_counter() - started
        if process.returncode:
            log.seek(0)
            sys.exit(
                f"{shlex.join(map(str, command))} failed:\n{log.read()[-3000:].decode(errors='replace')}"
            )
    return Timing(seconds, peak)


class Bench:
    """Runs the project's commands in one folder, and prints a Markdown row for each."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.has_rows = False

    def run(self, line: str) -> Timing:
        program, *arguments = shlex.split(line)
        return timed([Path(sys.executable).with_name(program), *arguments], self.folder)

    def time(self, line: str, repeats: int = 1) -> Timing:
        """The run with the median time."""
        timing = sorted((self.run(line) for _ in range(repeats)), key=lambda run: run.seconds)[repeats // 2]
        self.show(f"`{line}`", timing)
        return timing

    def call(self, work: str, function: Callable[..., object], *arguments: object) -> None:
        """In this process, whose memory says nothing about the call."""
        started = time.perf_counter()
        function(*arguments)
        self.show(work, Timing(time.perf_counter() - started, 0))

    def source(self, name: str, arguments: str) -> str:
        """Simulated tables, which later runs reuse."""
        if not (self.folder / name).exists():
            self.run(f"ehrprep simulate {arguments} --out {name}")
        return name

    def show(self, work: str, timing: Timing) -> None:
        if not self.has_rows:
            print("| Work | Seconds | Peak GiB |\n|---|--:|--:|")
        self.has_rows = True
        memory = f"{timing.peak_bytes / 2**30:.2f}" if timing.peak_bytes else ""
        print(f"| {work} | {timing.seconds:.2f} | {memory} |", flush=True)
