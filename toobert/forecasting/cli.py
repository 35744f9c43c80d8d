"""The `toobert forecast` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ehrcommon.agreed import MAX_UNKNOWN_SHARE
from ehrcommon.errors import UserError
from toobert.options import Cohort, Device, MaxUnknown, OutFile, Threads


def forecast(
    run: Annotated[Path, Argument(help="A run or a pretrained model.")],
    cohort: Cohort,
    out: OutFile,
    months: Annotated[int, Option(min=1, help="How far ahead of each index date.")] = 12,
    outcome: Annotated[
        list[str] | None,
        Option(help="A column and its prefixes, such as heart=ICD9/410,ICD9/428 or died=DEATH. Repeat it."),
    ] = None,
    max_unknown: MaxUnknown = MAX_UNKNOWN_SHARE,
    device: Device = None,
    threads: Threads = None,
) -> None:
    """Give each sample's risk of any codes or, with no --outcome, its likeliest new codes."""
    outcomes: dict[str, str] = {}
    for text in outcome or []:
        name, _, prefixes = text.partition("=")
        if not prefixes or name in outcomes:
            raise UserError(
                f"Give each --outcome a name of its own and prefixes, as in heart=ICD9/410, unlike {text}."
            )
        outcomes[name] = prefixes
    from toobert import scoring
    from toobert.forecasting import table

    scoring.check_writable(out)
    rows = table.forecast(run, cohort, months, outcomes, max_unknown, device or "auto")
    scoring.write_patients(rows, out)
    print(f"Wrote {months}-month forecasts for {len(rows):,} {scoring.row_name(rows)} to {out}.")
