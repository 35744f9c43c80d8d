"""Lists of codes. A listed code stands for every code that starts with it, and `I20-I25` for a range."""

import re
from typing import Annotated

from pydantic import AfterValidator

from ehrcommon import code_shapes
from ehrcommon.tasks.values import Listed

_PREFIX_SHAPES = {
    "ICD7": code_shapes.NUMERIC_ICD,
    "ICD8": code_shapes.NUMERIC_ICD,
    # An external cause has at most four digits.
    "ICD9": f"(?!E.....)(?:{code_shapes.ICD9}|{code_shapes.SWEDISH_ICD9})",
    "ICD10": f"{code_shapes.ICD10_BLOCK}|{code_shapes.ICD10}",
    "ATC": code_shapes.atc(1, code_shapes.ATC_MAIN_GROUP),
    "ICD9PROC": r"\d{2,4}",
    "ICD10PCS": r"[0-9A-Z]{1,7}",
    "KVA": r"[A-Z][0-9A-Z]{0,4}",
    "OP6": r"\d{1,4}",
    "OMOP": r"\d{1,18}",
}
DIAGNOSIS_SYSTEMS = ("ICD7", "ICD8", "ICD9", "ICD10")
PROCEDURE_SYSTEMS = ("ICD9PROC", "ICD10PCS", "KVA", "OP6")
# Their codes are serial numbers, whose first digits mean nothing.
SERIAL_SYSTEMS = ("OMOP", "LAB", "LOINC", "SNOMED", "RXNORM")


def system_name(written: str) -> str:
    """`icd-10-cm` is ICD10."""
    name = re.sub(r"^(ICD\d+)(CM|SE)$", r"\1", re.sub(r"[^A-Z0-9_]", "", written.upper().replace("Å", "A")))
    if not name:
        raise ValueError(f"{written!r} is not the name of a coding system")
    return name


def ends_of(system: str, code: str) -> tuple[str, str]:
    """The first and last prefix of a range, or else the code twice."""
    low, _, high = code.partition("-")
    is_range = system in _PREFIX_SHAPES or (len(low) == len(high) and re.search(r"\d", low))
    return (low, high) if high and is_range and system not in SERIAL_SYSTEMS else (code, code)


def _prefix(system: str, written: str) -> str:
    # Published lists mark a whole category as I50*, I50.x, I50- or I10X.
    code = re.sub(r"(\.X+|[*%†.-]+)$", "", written.strip())
    code = re.sub(r"^([A-Z]\d\d)X$", r"\1", code) if system == "ICD10" else code
    # 38.9 has lost a zero in a spreadsheet, and is not 389.
    has_lost_zero = system in DIAGNOSIS_SYSTEMS and re.match(r"\d\d?[.,]", code)
    code = re.sub(r"[.,]", "", code)
    return "" if has_lost_zero or not re.fullmatch(_PREFIX_SHAPES[system], code) else code


def cleaned(system: str, written: str) -> str:
    code = written.strip().upper()
    if system in _PREFIX_SHAPES:
        ends = [_prefix(system, end) for end in re.split(r"\s*[-\u2013]\s*(?=\w)", code)]
        is_sound = all(ends) and len(ends) <= 2 - (system in SERIAL_SYSTEMS)
        code = "-".join(ends) if is_sound else ""
    if not code:
        raise ValueError(f"{written!r} is a malformed {system} code")
    low, high = ends_of(system, code)
    if low[: len(high)] > high:
        raise ValueError(f"the range {written!r} ends before it begins")
    return code


def _code_lists(lists: dict[str, list[str]]) -> dict[str, list[str]]:
    result: dict[str, list[str]] = {}
    for name, codes in lists.items():
        system = system_name(name)
        result[system] = list(
            dict.fromkeys([*result.get(system, []), *(cleaned(system, code) for code in codes)])
        )
    return {system: codes for system, codes in result.items() if codes}


CodeLists = Annotated[dict[str, Listed[str]], AfterValidator(_code_lists)]
Drugs = Annotated[Listed[str], AfterValidator(lambda codes: [cleaned("ATC", code) for code in codes])]
