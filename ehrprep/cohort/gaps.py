"""A stretch that is missing from the middle of a table must not pass for follow-up without events."""

from datetime import date, timedelta

import polars as pl

from ehrcommon.errors import UserError
from ehrcommon.tasks.values import as_list
from ehrprep.cohort.coverage import DEATHS, Coverage, Showing
from ehrprep.cohort.plan import Plan
from ehrprep.sources.settings import FILE_NAME


def refuse_gaps(coverage: Coverage, showing: Showing, ends: date | None, plan: Plan) -> None:
    for stream in coverage.streams(showing) + coverage.streams(DEATHS) * bool(plan.horizon):
        starts = coverage.stated_start(stream.table) or date.min
        for first, last in stream.extent.gaps:
            if starts <= last and first <= (ends or date.max) and _may_be_followed(plan, first, last):
                raise UserError(
                    f"{stream.table} has next to no {stream.kind} from {first:%B %Y} to {last:%B %Y}. "
                    "That time would pass for free of events. Add what is missing, "
                    f"or put one of these in {FILE_NAME}:\n"
                    f"  follow_up_end: {{{stream.table}: {first - timedelta(1)}}} for the time before it\n"
                    f"  follow_up_start: {{{stream.table}: {last + timedelta(1)}}} for the time after it\n"
                    "  follow_up_end: complete if nothing is missing"
                )


def _may_be_followed(plan: Plan, first: date, last: date) -> bool:
    """Listed index dates can lead every horizon past a gap, as between the panels of a survey."""
    horizon = plan.horizon
    if not horizon or not (horizon.index_date or horizon.index_table):
        return True
    listed = pl.Series(as_list(horizon.index_date), dtype=pl.Date)
    days = listed if horizon.index_date else plan.tables.index_rows["moment"].dt.date()
    reached = days.dt.offset_by(f"{horizon.longest_months}mo{horizon.longest_days}d")
    return ((days < last) & (reached >= first)).any()
