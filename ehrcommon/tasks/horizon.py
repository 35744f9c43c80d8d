"""When a fixed-horizon task predicts, and how far ahead."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ehrcommon.tasks.values import (
    Age,
    Count,
    Day,
    Days,
    Mistake,
    Months,
    Name,
    OneOrSeveral,
    Strict,
    as_list,
    like,
)

INDEX_RULES = ("index_date", "index_age", "index_visit", "index_event", "index_table")


class IndexTable(Strict):
    file: Path = Field(
        examples=["index_dates.csv"],
        description="A file, or a folder of parts, with one row for each sample.",
    )
    columns: dict[Literal["id", "index_date", "label"], str] = like(
        "{index_date: STARTDATUM}",
        {},
        description="Your names for the columns `id`, `index_date` and `label`.",
    )
    cohort_id: int | None = like(
        "3", description="The `cohort_definition_id` to read from an OHDSI cohort table."
    )

    @model_validator(mode="before")
    @classmethod
    def _take_a_path(cls, content: Any) -> Any:
        return {"file": content} if isinstance(content, str | Path) else content


class Horizon(Strict):
    index_date: OneOrSeveral[Day] | None = like(
        "2010-01-01",
        description="Predict on this calendar day, or on each day in a list. It is refused if the source's "
        "dates are shifted.",
    )
    index_age: OneOrSeveral[Age] | None = like(
        "[60, 65, 70]", description="Predict on this birthday, or on each birthday in a list."
    )
    index_visit: Count | Literal["every"] | None = like(
        "every", description="Predict at the inpatient stay with this number, or at `every` one."
    )
    index_at: Literal["discharge", "admission"] = like(
        "admission",
        "discharge",
        description="Whether `index_visit` predicts at `discharge` or at `admission`. At admission, that "
        "day's records without a time of day are not yet known.",
    )
    index_event: Name | None = like(
        "metformin",
        description="Predict at the first occurrence of this phenotype that has no other in the "
        "`clean_days` before it.",
    )
    clean_days: Days = like(
        "365",
        0,
        description="The washout for `index_event`. The patient must have been observed for this many days "
        "without an occurrence.",
    )
    every: bool = like(
        "true", False, description="If true, `index_event` gives a sample at each such occurrence."
    )
    index_table: IndexTable | None = like(
        "index_dates.csv", description="Predict on the dates in your own table."
    )
    months: OneOrSeveral[Months] | None = like(
        "[12, 60]",
        description="The horizon in months from the index date, or a list of horizons. The last day is "
        "included, and the label is for the longest.",
    )
    days: OneOrSeveral[Annotated[Days, Field(ge=1)]] | None = like(
        "30", description="The horizon in days, or a list of horizons."
    )
    until: Literal["discharge"] | None = like(
        "discharge",
        description="With `discharge`, the horizon ends when the index stay does. It needs `index_at: "
        "admission`.",
    )
    gap_days: Days = like(
        "30",
        0,
        description="A sample is excluded if the outcome comes within this many days of the index date. The "
        "gap is part of the horizon.",
    )
    washout_months: Annotated[int, Field(ge=0, le=1200)] = like(
        "12",
        0,
        description="The months of observation that a sample needs before its index date, counted from "
        "enrolment or else from the first record.",
    )
    min_age: Age | None = like(
        "18",
        description="The lowest age on the index date, in whole years. A patient of unknown age fails it.",
    )
    max_age: Age | None = like(
        "85",
        description="The highest age on the index date, in whole years. A patient of unknown age fails it.",
    )
    test_from: Day | None = like(
        "2015-01-01",
        description="Splits by time. Index dates from this day on form the test split, and everyone else is "
        "censored on the day before.",
    )

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if sum(getattr(self, rule) is not None for rule in INDEX_RULES) != 1:
            raise ValueError(
                "give one of index_date (--index-date), index_age, index_visit, index_event and index_table"
            )
        lengths = sum(length is not None for length in (self.months, self.days, self.until))
        if lengths > 1 or not (lengths or self.index_table):
            raise ValueError("give one of months (--horizon-months), days and until")
        needs = {"index_at": "index_visit", "clean_days": "index_event", "every": "index_event"}
        for field, other in needs.items():
            if getattr(self, field) != Horizon.model_fields[field].default and not getattr(self, other):
                raise Mistake(f"it needs {other}", field)
        if self.until and self.index_at != "admission":
            raise Mistake("it needs index_visit and `index_at: admission`", "until")
        shortest = min([*as_list(self.days), *(30 * months for months in as_list(self.months))], default=None)
        if shortest and self.gap_days >= shortest:
            raise Mistake("gap_days must be shorter than the horizon", "gap_days")
        if self.test_from and len(as_list(self.index_date)) == 1:
            raise Mistake("test_from needs index dates that differ: index on an age or a visit", "test_from")
        if self.min_age is not None and self.max_age is not None and self.min_age > self.max_age:
            raise Mistake("it is above max_age", "min_age")
        return self

    @property
    def index_rule(self) -> str:
        return next(rule for rule in INDEX_RULES if getattr(self, rule) is not None)

    @property
    def longest_months(self) -> int:
        """0 where the horizon is not given in months, and likewise for days."""
        return max(as_list(self.months), default=0)

    @property
    def longest_days(self) -> int:
        return max(as_list(self.days), default=0)

    @property
    def is_repeated(self) -> bool:
        """Whether its rule gives a patient several index dates. Of a table, only the rows can tell."""
        listed = len(as_list(self.index_date)) + len(as_list(self.index_age))
        return listed > 1 or self.index_visit == "every" or self.every
