"""What the commands show while they work, and when they are done."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ehrcommon.escaping import escaped_line
from ehrcommon.shells import next_command

if TYPE_CHECKING:
    from polars import DataFrame

    from ehrprep.build import Cohort


@contextmanager
def showing_progress() -> Iterator[Callable[[str], None]]:
    from rich.text import Text

    from ehrcommon.terminal import Terminal

    console = Terminal(stderr=True)
    with console.status("Starting") as status:
        yield (
            lambda doing: (
                status.update(Text(doing)) if console.is_terminal else console.out(doing, highlight=False)
            )
        )


def print_codes(found: "DataFrame", limit: int) -> None:
    if found.is_empty():
        return print("No code in the source matches.")
    shown = [
        (patients, escaped_line(f"{system} {code}"), escaped_line(description or ""))
        for system, code, description, patients in found.head(limit).rows()
    ]
    width = max(len(code) for _, code, _ in shown)
    print(f"{'Patients':>9}  {'Code':<{width}}  Description")
    for patients, code, description in shown:
        print(f"{patients:>9,}  {code:<{width}}  {description}".rstrip())
    if found.height > limit:
        print(f"and {found.height - limit:,} more. Raise --limit to see them.")


def print_cohort(cohort: "Cohort") -> None:
    from ehrprep.cohort.flow import attrition_table
    from ehrprep.cohort.follow_up import period_lines
    from ehrprep.preview import labels_line

    manifest, folder = cohort.typed_manifest, cohort.folder
    if ignored := cohort.ignored_files:
        print(f"\nIgnored: {', '.join(ignored[:8])}{f' and {len(ignored) - 8} more' * (len(ignored) > 8)}")
    if manifest.source.periods:
        print("", *period_lines(manifest.source.periods), sep="\n")
    print(f"\n{attrition_table(manifest.attrition)}\n")
    if not manifest.is_scoring:
        print(labels_line(cohort.labels, manifest.is_fixed_horizon), end=" ")
    print(cohort.validation.summary())
    print_reports(folder, cohort.attention)
    following: dict[str, list[str | Path]] = {
        "training": ["train", folder],
        "validation": ["evaluate", folder, "--run", "RUN", "--out", "validation"],
        "scoring": ["predict", "RUN", folder, "--out", "scores.parquet"],
    }
    print("", next_command("toobert", *following[manifest.purpose]), sep="\n")


def print_reports(cohort: Path, attention: list[str]) -> None:
    for sentence in attention:
        print(f"- {sentence}")
    print(f"Exact results, which stay on the server: {cohort / 'exact' / 'report.html'}")
    print(f"The report that may leave it: {cohort / 'report.html'}")
