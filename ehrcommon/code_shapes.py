"""What ATC and ICD codes look like without their dots. Python, Polars and DuckDB read these alike."""

ATC_MAIN_GROUP = "[ABCDGHJLMNPRSV]"
_ATC_FURTHER_LEVELS = ("[0-9]{2}", "[A-Z]", "[A-Z]", "[0-9]{2}")

ICD9_CATEGORY = "(?:[0-9]{3}|V[0-9]{2}|E[0-9]{3})"
ICD9 = ICD9_CATEGORY + "[0-9]{0,2}"
ICD10_BLOCK = "[A-Z][0-9]"
ICD10_CATEGORY = ICD10_BLOCK + "[0-9AB]"
ICD10_DETAIL = "[0-9A-Z]{0,4}"
ICD10 = ICD10_CATEGORY + ICD10_DETAIL
# Sweden divides a category of ICD-9 by letters, as in 428A. Its ICD-10 has a digit in third and fourth place.
SWEDISH_ICD9 = "(?:[0-9]{3}|V[0-9]{2})[A-X]"
SWEDISH_ICD10 = ICD10_BLOCK + "[0-9](?:[0-9][0-9A-Z]{0,2})?"
# The seventh and eighth revisions have only digits.
NUMERIC_ICD = "[0-9]{3,5}"


def atc(least_level: int, main_group: str = "[A-Z]") -> str:
    """A class of that level or a narrower one: C is of level 1, C03C of level 3 and C03CA01 of level 5."""
    needed, optional = _ATC_FURTHER_LEVELS[: least_level - 1], _ATC_FURTHER_LEVELS[least_level - 1 :]
    return main_group + "".join(needed) + "".join(f"(?:{level}" for level in optional) + ")?" * len(optional)
