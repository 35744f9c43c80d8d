"""Phenotypes: named definitions of a condition or treatment, in terms of records."""

from collections.abc import Iterator, Mapping
from itertools import product
from math import prod
from typing import Any, Literal, Self

from pydantic import model_validator

from ehrcommon.tasks.code_lists import CodeLists
from ehrcommon.tasks.values import Count, Days, Listed, Mistake, Name, Strict, like

MOST_ALTERNATIVES = 1000
Position = Literal["main", "secondary", "cause_of_death"]


class Phenotype(Strict):
    codes: CodeLists = like("{ICD10: [E11, I20-I25]}", {}, description="The codes whose records count.")
    excepted: CodeLists = like(
        "{ICD10: [I252]}", {}, alias="except", description="Codes that are taken out of `codes`."
    )
    sources: Listed[Position] = like(
        "[main, cause_of_death]",
        ["main", "secondary"],
        min_length=1,
        description="Where a diagnosis counts: `main`, `secondary` or `cause_of_death`.",
    )
    above: float | None = like("6.5", description="A record counts only if its value is strictly above this.")
    below: float | None = like("60", description="A record counts only if its value is strictly below this.")
    unit: Listed[str] = like(
        "[umol/L, µmol/L]",
        [],
        description="The unit of `above` and `below`, in each spelling that the source has. A value in "
        "another unit does not count.",
    )
    at_least: Count = like(
        "2", 1, description="The phenotype needs records on at least this many different days."
    )
    days_apart: Days = like(
        "30", 0, description="The first and the last of those records must be at least this many days apart."
    )
    any: Listed["Phenotype"] = like(
        "[diabetes, {codes: {ATC: [A10A]}}]",
        [],
        description="The phenotype needs one of these, which are definitions or the names of other "
        "phenotypes.",
    )
    all: Listed["Phenotype"] = like(
        "[diabetes, {codes: {ATC: [A10A]}}]", [], description="The phenotype needs all of these."
    )
    phenotype: Name | None = like(
        "diabetes",
        description="The name of another phenotype. Under `any` and `all`, the name alone will do.",
    )

    @model_validator(mode="before")
    @classmethod
    def _take_a_name(cls, content: Any) -> Any:
        return {"phenotype": content} if isinstance(content, str) else content

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if sum(map(bool, (self.codes, self.any, self.all, self.phenotype))) != 1:
            raise Mistake("give one of codes, any and all", "codes")
        for name in ("excepted", "sources", "above", "below", "at_least", "days_apart"):
            field = Phenotype.model_fields[name]
            if not self.codes and getattr(self, name) != field.default:
                raise Mistake("it must stand beside the codes that it applies to", field.alias or name)
        if self.above is not None and self.below is not None and self.above >= self.below:
            raise Mistake("no value can be above this and also below the other limit", "above")
        if self.unit and not self.has_limits:
            raise Mistake("it is the unit of above or below, and must stand beside one of them", "unit")
        return self

    @property
    def has_limits(self) -> bool:
        return self.above is not None or self.below is not None

    @property
    def needs_one_record(self) -> bool:
        return self.at_least == 1 and not self.days_apart

    def parts(self) -> Iterator["Phenotype"]:
        """Itself and what is nested in it, without following names."""
        yield self
        for part in self.any + self.all:
            yield from part.parts()


Clause = list[Phenotype]


def clauses_of(definition: Phenotype, named: Mapping[str, list[Clause]]) -> list[Clause]:
    """A definition is met when all the code lists of any one clause are."""
    if definition.codes:
        return [[definition]]
    if definition.phenotype:
        return named[definition.phenotype]
    parts = [clauses_of(part, named) for part in definition.any + definition.all]
    if (sum if definition.any else prod)(map(len, parts)) > MOST_ALTERNATIVES:
        raise ValueError(f"it can be met in over {MOST_ALTERNATIVES:,} ways, which is the limit")
    if definition.any:
        return [clause for clauses in parts for clause in clauses]
    return [
        list({id(leaf): leaf for clause in chosen for leaf in clause}.values()) for chosen in product(*parts)
    ]
