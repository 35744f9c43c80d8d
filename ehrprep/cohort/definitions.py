"""A task's phenotypes, and its short forms of them, as the tables that `sql/phenotypes/` reads."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from ehrcommon.errors import UserError
from ehrcommon.tasks.code_lists import DIAGNOSIS_SYSTEMS, SERIAL_SYSTEMS, ends_of
from ehrcommon.tasks.phenotypes import Phenotype
from ehrcommon.tasks.task import Outcome, Rule, Task
from ehrprep.ingest.ledger import is_many
from ehrprep.sources.layout import Source
from ehrprep.sources.settings import FILE_NAME

# A phenotype's `sources` choose among diagnoses. Other records have no position.
_OTHER_ROLES = ["drug", "procedure", "lab"]
# The other systems that a list may give a diagnosis in.
_BEYOND_ICD = {"OMOP", "SNOMED", "READ", "MEDS"}
# With this many codes and none longer, a source has cut its codes short.
_CODES_THAT_SHOW_A_CUT = 50
# Abnormal findings, and reasons for care such as screening. OMOP takes many for a measurement or a procedure.
_MOVED_BLOCKS = {"ICD9": [("790", "796"), ("V", "V")], "ICD10": [("R70", "R97"), ("Z", "Z")]}
_SCHEMAS: dict[str, dict[str, Any]] = {
    "criteria": {
        "criterion": pl.Int32,
        "roles": pl.List(pl.String),
        **dict.fromkeys(("above", "below"), pl.Float64),
        "units": pl.List(pl.String),
        **dict.fromkeys(("at_least", "days_apart"), pl.Int32),
        **dict.fromkeys(("on_tokens", "takes_shorter_codes", "finds_ingredients"), pl.Boolean),
    },
    "listed_codes": {
        **dict.fromkeys(("entry", "criterion"), pl.Int32),
        **dict.fromkeys(("system", "low", "high"), pl.String),
        **dict.fromkeys(("is_excepted", "is_serial"), pl.Boolean),
    },
    "clauses": {
        "use": pl.String,
        **dict.fromkeys(("clause", "criterion", "criteria"), pl.Int32),
        "is_sufficient": pl.Boolean,
    },
    "uses": {
        **dict.fromkeys(("use", "name", "sex"), pl.String),
        "is_dated": pl.Boolean,
        "within_days": pl.Int32,
    },
}


@dataclass(frozen=True, eq=False)
class Criterion:
    """One code list, with the phenotype or field that it stands in. A derived list stands in none."""

    listed_in: str | None
    definition: Phenotype
    roles: list[str]
    is_named: bool = False
    on_tokens: bool = False
    takes_shorter_codes: bool = False
    # Whether it finds a combination that was recorded only by its own ATC code.
    finds_ingredients: bool = True

    @property
    def is_searched(self) -> bool:
        """It decides who is in the study or has the outcome, so the source must be able to show it."""
        return self.is_named or self.listed_in in ("outcome", "exclude_prior")

    @property
    def is_met_by_any_record(self) -> bool:
        return self.definition.needs_one_record and not self.definition.has_limits


@dataclass(frozen=True)
class Entry:
    criterion: Criterion
    system: str
    code: str
    is_excepted: bool


@dataclass(frozen=True)
class Use:
    """A phenotype in one of its jobs. A dated one needs its occurrences, and others an answer by sample."""

    clauses: list[list[Criterion]]
    is_dated: bool = False
    name: str | None = None
    rule: Rule = field(default_factory=Rule.model_construct)


def own_rules(task: Task) -> dict[str, Rule]:
    lists = {"include": task.include, "exclude": task.exclude}
    return {f"{kind}_{n}": rule for kind, rules in lists.items() for n, rule in enumerate(rules, 1)}


def _short_form(
    listed_in: str | None, codes: dict[str, list[str]], roles: list[str], **how: bool
) -> list[list[Criterion]]:
    return (
        [[Criterion(listed_in, Phenotype.model_construct(codes=codes), roles, **how)]]
        if codes and roles
        else []
    )


def _in_the_other_position(clauses: list[list[Criterion]]) -> list[list[Criterion]]:
    """The clauses that count only main or only secondary diagnoses, as the other kind would meet them."""
    others = {
        criterion: Criterion(None, criterion.definition, uncounted)
        for clause in clauses
        for criterion in clause
        if len(uncounted := sorted({"main", "secondary"} - {*criterion.roles})) == 1
    }
    return [[others.get(each, each) for each in clause] for clause in clauses if others.keys() & {*clause}]


class Definitions:
    def __init__(self, task: Task) -> None:
        leaves = {
            id(part): Criterion(name, part, [*part.sources, *_OTHER_ROLES], is_named=True)
            for name, definition in task.phenotypes.items()
            for part in definition.parts()
            if part.codes
        }
        named = {
            name: [[leaves[id(leaf)] for leaf in clause] for clause in clauses]
            for name, clauses in task.clauses().items()
        }
        outcome, index_event = (
            task.outcome or Outcome.model_construct(),
            task.horizon and task.horizon.index_event,
        )
        positions = [source for source in outcome.sources if source != "confirmed"]
        confirmed = {"OTHER": ["CASE"]} if outcome.confirmed_cases else {}
        # An outcome diagnosis that the task does not count, such as a secondary one, still shows the disease.
        uncounted = [] if outcome.recurrent else sorted({"main", "secondary"} - {*positions})
        dated = {
            "outcome": named.get(outcome.phenotype or "", [])
            + _short_form("outcome", outcome.codes, positions + _OTHER_ROLES, on_tokens=outcome.on_tokens)
            + _short_form(None, confirmed, ["confirmed"]),
            "exclusion": _short_form(
                "exclude_prior", task.exclude_prior, ["main", "secondary", *_OTHER_ROLES]
            )
            + _short_form(None, outcome.codes, uncounted, on_tokens=outcome.on_tokens)
            + _in_the_other_position([] if outcome.recurrent else named.get(outcome.phenotype or "", [])),
            "treatment": _short_form("never_control_drugs", _drugs(task.never_control_drugs), ["drug"]),
            "index": named.get(index_event or "", []),
        }
        # The paper removed a register's drugs by their own codes.
        how = {"takes_shorter_codes": True, "finds_ingredients": task.matching != "paper"}
        removed = _short_form("removed_drugs", _drugs(task.removed_drugs), ["drug"], **how)
        self.is_recurrent = outcome.recurrent
        self.uses = {
            **{use: Use(clauses, is_dated=True) for use, clauses in dated.items() if clauses},
            "removed": Use(removed),
            **{use: Use(named.get(rule.has or "", []), rule=rule) for use, rule in own_rules(task).items()},
            **{f"describe_{n}": Use(named[name], name=name) for n, name in enumerate(task.describe)},
            **{f"ever_{n}": Use(named[name], True, name) for n, name in enumerate(task.phenotypes)},
        }
        used = (criterion for use in self.uses.values() for clause in use.clauses for criterion in clause)
        self.criteria = {
            criterion: number for number, criterion in enumerate(dict.fromkeys([*leaves.values(), *used]))
        }
        self.entries = [
            Entry(criterion, system, code, is_excepted)
            for criterion in self.criteria
            for is_excepted, lists in (
                (False, criterion.definition.codes),
                (True, criterion.definition.excepted),
            )
            for system, codes in lists.items()
            for code in codes
        ]

    def clauses(self, use: str) -> list[list[Criterion]]:
        return self.uses[use].clauses if use in self.uses else []

    @property
    def excludes_uncounted_diagnoses(self) -> bool:
        """Whether an outcome code in a position that does not count excludes the patient."""
        return any(each.listed_in is None for clause in self.clauses("exclusion") for each in clause)

    def sufficient_for_the_outcome(self) -> list[Criterion]:
        """The lists of which one record makes a patient prevalent. No history may hold such a record."""
        clauses = [] if self.is_recurrent else self.clauses("outcome")
        return [first for first, *others in clauses if not others and first.is_met_by_any_record]

    def tables(self) -> dict[str, pl.DataFrame]:
        sufficient = self.sufficient_for_the_outcome()
        clauses = [(name, clause) for name, use in self.uses.items() for clause in use.clauses]
        rows: dict[str, list[tuple[Any, ...]]] = {
            "criteria": [
                (n, each.roles, *_limits(each.definition), *_matching(each))
                for each, n in self.criteria.items()
            ],
            "listed_codes": [
                (
                    n,
                    self.criteria[entry.criterion],
                    entry.system,
                    *ends_of(entry.system, entry.code),
                    entry.is_excepted,
                    entry.system in SERIAL_SYSTEMS,
                )
                for n, entry in enumerate(self.entries)
            ],
            "clauses": [
                (use, n, self.criteria[criterion], len(clause), criterion in sufficient)
                for n, (use, clause) in enumerate(clauses)
                for criterion in clause
            ],
            "uses": [
                (key, use.name, use.rule.sex, use.is_dated, use.rule.within_days)
                for key, use in self.uses.items()
            ],
        }
        return {name: pl.DataFrame(rows[name], schema, orient="row") for name, schema in _SCHEMAS.items()}

    def refuse_unresolved(self, resolution: list[dict[str, Any]], systems: list[str]) -> None:
        """A code that the source has no means to show would otherwise pass for one that nobody has."""
        problems = dict.fromkeys(self._unresolved(resolution, systems))
        if problems:
            lines = ["The source cannot resolve some of the task's codes.", *list(problems)[:10]]
            raise UserError("\n  ".join(lines) + f"\nIts coding systems are {', '.join(systems) or 'none'}.")

    def refuse_without_icd(
        self, resolution: list[dict[str, Any]], source: Source, summary: dict[str, Any]
    ) -> None:
        """A diagnosis that is only in SNOMED would pass for one that is not on a list of ICD codes."""
        mapped = {self.entries[found["entry"]].criterion for found in resolution if found["is_in_vocabulary"]}
        for criterion in self.criteria:
            systems = {*criterion.definition.codes}
            if not criterion.is_searched or not systems & {*DIAGNOSIS_SYSTEMS} or systems & _BEYOND_ICD:
                continue
            if criterion.on_tokens:
                lacking = summary["diagnoses_not_in_icd"]
            else:
                lacking = 0 if criterion in mapped else summary["diagnoses_without_icd"]
            if is_many(lacking, summary["diagnoses"], source.settings.droppable_share("diagnoses")):
                table = next(item.layout.name for item in source.inputs if item.layout.holds_diagnoses)
                raise UserError(
                    f"{criterion.listed_in} lists ICD codes, and {lacking:,} of the {summary['diagnoses']:,} "
                    f"diagnoses in {table} have none. List their own codes too, as in `OMOP: [316139]`, or "
                    "give an OMOP source the concept, concept_relationship and concept_ancestor tables that "
                    "map the listed codes. If the loss is intended, add "
                    f"`max_dropped_share: {{diagnoses: 1}}` to {FILE_NAME}."
                )

    def _unresolved(self, resolution: list[dict[str, Any]], systems: list[str]) -> Iterator[str]:
        present = {*systems, *(DIAGNOSIS_SYSTEMS if {*systems} & {*DIAGNOSIS_SYSTEMS} else ())}
        for found in sorted(resolution, key=lambda found: found["entry"]):
            entry = self.entries[found["entry"]]
            criterion, system, place = entry.criterion, entry.system, entry.criterion.listed_in
            if not criterion.is_searched:
                continue
            # The usual systems stand side by side in a list that serves several sources.
            is_optional = system in (*DIAGNOSIS_SYSTEMS, "ATC") and (
                not criterion.is_named or bool(present & criterion.definition.codes.keys())
            )
            is_cut = system in DIAGNOSIS_SYSTEMS and found["longest"] == 3 < len(
                ends_of(system, entry.code)[0]
            )
            if found["is_matched"]:
                if criterion.definition.has_limits and not found["has_values"]:
                    yield f"{place}: these codes have no numeric values to be above or below."
            elif found["is_in_vocabulary"]:
                continue
            elif system == "OMOP" and system in present:
                yield (
                    f"{place}: no record has the concept {entry.code}, and the source has no "
                    "concept and concept_ancestor tables that hold it."
                )
            elif system not in present and not is_optional:
                yield f"{place}: the source has no {system} codes."
            elif found["has_only_its_class"]:
                yield f"{place}: the source has only the class of ATC {entry.code}."
            elif criterion.is_named and is_cut and found["codes"] >= _CODES_THAT_SHOW_A_CUT:
                yield f"{place}: the source cuts {system} codes shorter than {entry.code}."


def listed_codes(task: Task) -> dict[str, list[str]]:
    """All that the task searches for outside ICD and ATC, by system."""
    listed: dict[str, list[str]] = {}
    for entry in Definitions(task).entries:
        if entry.criterion.is_searched and entry.system not in (*DIAGNOSIS_SYSTEMS, "ATC"):
            listed.setdefault(entry.system, []).append(entry.code)
    return listed


def seeks_moved_diagnoses(task: Task) -> bool:
    for entry in Definitions(task).entries:
        low, high = ends_of(entry.system, entry.code)
        blocks = _MOVED_BLOCKS.get(entry.system, ()) if entry.criterion.is_searched else ()
        if any(low[: len(last)] <= last and first[: len(high)] <= high for first, last in blocks):
            return True
    return False


def _drugs(codes: list[str]) -> dict[str, list[str]]:
    return {"ATC": codes} if codes else {}


def _limits(definition: Phenotype) -> tuple[float | None, float | None, list[str], int, int]:
    return definition.above, definition.below, definition.unit, definition.at_least, definition.days_apart


def _matching(criterion: Criterion) -> tuple[bool, bool, bool]:
    return criterion.on_tokens, criterion.takes_shorter_codes, criterion.finds_ingredients
