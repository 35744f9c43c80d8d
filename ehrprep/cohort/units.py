"""A limit holds in one unit only. An HbA1c above 6.5 is high in per cent, and means nothing in mmol/mol."""

import polars as pl

from ehrcommon.errors import UserError
from ehrcommon.tasks.wording import first_few
from ehrprep.cohort.definitions import Definitions

# MIMIC-IV in MEDS writes UNK.
_UNSTATED = ("", "unk")
_UNITS_NAMED = 5


def refuse_unclear_units(definitions: Definitions, value_units: pl.DataFrame) -> None:
    """`value_units` is the table of `sql/phenotypes/units.sql`."""
    counted = value_units.group_by("criterion", "unit", "is_named").sum()
    counted = counted.sort("results", "unit", descending=[True, False])
    found = {each: counted.filter(criterion=number) for each, number in definitions.criteria.items()}
    # A phenotype may give one test a limit in each of several units, of which a source has only one.
    served = [(each.listed_in, each.definition.codes) for each, own in found.items() if own["is_named"].any()]
    for criterion, own in found.items():
        units, place = own["unit"].to_list(), criterion.listed_in
        if not criterion.definition.unit and len({*units} - {*_UNSTATED}) > 1:
            raise UserError(
                f"{place}: the values are in {_named(units)}, and one limit cannot hold for all of them. Put "
                "`unit` beside the limit in the task file, with the spellings of one unit. Give each other "
                "unit its own limit under `any`."
            )
        if criterion.definition.unit and units and (place, criterion.definition.codes) not in served:
            raise UserError(
                f"{place}: no value is in {_named(criterion.definition.unit)}. The source has them in "
                f"{_named(units)}."
            )


def _named(units: list[str]) -> str:
    return first_few([f'"{unit}"' + " (no unit)" * (not unit) for unit in units], _UNITS_NAMED)
