"""The groups that a token belongs to, read from its name."""

# The lengths of the prefixes that name a code's two groups, the narrower first.
PREFIXES = {
    "ATC": (3, 1),
    "ICD9": (3, 2),
    "ICD10": (3, 2),
    "ICD9PROC": (3, 2),
    "ICD10PCS": (3, 2),
    "KVA": (3, 2),
    "OP6": (3, 2),
}


def parents(token: str) -> list[str]:
    """`ICD10/I509` gives `ICD10/I50*` and `ICD10/I5*`. A system that is not known to nest gives none."""
    system, _, code = token.partition("/")
    if system == "LAB":
        return [f"LAB/{code.rpartition('/')[0]}/*"]
    # ICD-9's external causes have a letter before their three digits.
    extra = system == "ICD9" and code.startswith("E")
    return [f"{system}/{code[: length + extra]}*" for length in PREFIXES.get(system, ())]
