"""Whom a task would find in a source, without building its cohort."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ehrcommon.tasks.task import Task
from ehrprep.cohort.actions import Actions
from ehrprep.cohort.flow import attrition_table
from ehrprep.cohort.follow_up import period_lines
from ehrprep.cohort.manifest import FINDING_TABLES, findings
from ehrprep.database import connect
from ehrprep.options import Options
from ehrprep.preparation import Preparation, scratch_beside

_CODES_LISTED = 20


def labels_line(labels: Counter[int | None], has_horizon: bool) -> str:
    if not has_horizon:
        return f"{labels[1]:,} cases and {labels[0]:,} controls."
    return f"{labels[1]:,} with the outcome, {labels[0]:,} without it, and {labels[None]:,} censored."


class Preview:
    """It shares its cache with the cohorts that are built in the folder `cohorts`. Its counts are exact."""

    def __init__(
        self, task: Task, source: Path | str, options: Options = Options(), cohorts: Path | str = "cohorts"
    ) -> None:
        prepared, out = Preparation(task, Path(source), options), Path(cohorts, task.name)
        with scratch_beside(out) as scratch:
            plan, read = prepared.planned(out, scratch)
            with connect(scratch / "cohort", options.memory_limit, options.threads) as connection:
                actions = Actions(connection, read.events, plan)
                actions.make(FINDING_TABLES, scratch, read.cache, scratch, options.progress)
                self.found = findings(actions)
        self.task, self.periods = task, actions.outcome_period.periods

    def __str__(self) -> str:
        sections = [
            period_lines(self.periods) if self.periods else (),
            self._phenotypes(),
            [attrition_table(self.found.attrition)],
            [labels_line(self.found.labels, self.task.horizon is not None)],
        ]
        return "\n\n".join(filter(None, map("\n".join, sections)))

    def _phenotypes(self) -> Iterator[str]:
        met, listed = self.found.phenotypes, self.found.listed_codes
        if listed:
            yield f"{'Patients':>9}  Phenotype or code, at any time"
        for name in dict.fromkeys([*met, *(code.listed_in for code in listed)]):
            yield f"{f'{met[name]:,}' if name in met else '':>9}  {name}"
            codes = [code for code in listed if code.listed_in == name]
            for code in codes[:_CODES_LISTED]:
                nobody = " (matches nobody)" * (not code.patients)
                excepted = "except " * code.is_excepted
                yield f"{code.patients:>9,}    {excepted}{code.system} {code.code}{nobody}"
            if rest := codes[_CODES_LISTED:]:
                unmatched = sum(not code.patients for code in rest)
                yield f"{'':>9}    and {len(rest):,} more codes, of which {unmatched:,} match nobody"
