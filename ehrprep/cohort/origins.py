"""What went into each step, as a digest: its file, the values that it reads, and the origins of its tables.

It is worked out from the list of steps and their SQL, so a new value or table cannot be left out of it.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from datetime import date
from functools import cache

import polars as pl

from ehrprep.cohort.plan import Plan
from ehrprep.cohort.runner import GATHERED
from ehrprep.cohort.steps import Step
from ehrprep.database import sql_of

# Any other step that is not SQL may read the whole plan.
_READ_ONLY_THEIR_TABLES = ("list_visit_tokens", "list_part_tokens")


@cache
def variables_of(step: str) -> list[str]:
    """Those that its SQL reads, itself or through `macros.sql`."""
    code = sql_of(step)
    # A macro can only call those before it.
    for macro in reversed(sql_of("macros").split("CREATE MACRO ")[1:]):
        code += macro * (macro.partition("(")[0] + "(" in code)
    return sorted(set(re.findall(r"getvariable\('(\w+)'\)", code)))


class Origins:
    """The source's events, the packaged tables and the program are the same for every step, and left out."""

    def __init__(self, steps: list[Step], plan: Plan, frames: Mapping[str, pl.DataFrame]) -> None:
        self.values, self.frames = plan.values(), frames
        self.makers = {name: step for step in steps for name in step.makes.split()}
        # Records dated after today are no part of a table's period.
        periods = [plan.source.settings.model_dump(), date.today()]
        self.plan = [plan.task.model_dump(), sorted(plan.modes), self.values, periods]
        index_event = [
            [(criterion.definition.model_dump(), criterion.roles) for criterion in clause]
            for clause in plan.definitions.clauses("index")
        ]
        # These are picked from the tables of all the task's phenotypes, but follow from one of them alone.
        self.digests = {
            "removed_concepts": _digest([plan.task.removed_drugs, plan.task.matching == "paper"]),
            "event_days": _digest(index_event),
            "index_period": _digest([index_event, periods]),
        }

    def of_step(self, step: Step) -> str:
        tables = [self._of_table(name.removeprefix(GATHERED)) for name in step.reads.split()]
        if step.is_sql:
            return _digest([step.name, tables, [self.values[name] for name in variables_of(step.name)]])
        return _digest([step.name, tables, step.name in _READ_ONLY_THEIR_TABLES or self.plan])

    def _of_table(self, name: str) -> str:
        if name not in self.digests:
            if name in self.frames:
                rows = self.frames[name].hash_rows().sort().to_numpy()
                self.digests[name] = hashlib.sha256(rows.tobytes()).hexdigest()
            else:
                self.digests[name] = self.of_step(self.makers[name]) if name in self.makers else name
        return self.digests[name]


def _digest(values: object) -> str:
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()
