"""What can become of a row or code. SQL and Python use the names, and users read the wording."""

from enum import StrEnum


class Reason(StrEnum):
    KEPT = "kept"

    # Lines and rows.
    NOT_A_ROW = "a note or blank line"
    WRONG_WIDTH = "another number of fields than the header has"
    INSIDE_QUOTES = "a line inside a quoted value (is a quote left open?)"
    CONTINUED = "a further line of a quoted value"
    EMPTY_ROW = "an empty row"
    ONLY_A_HEADER = "the file has only a header"
    STILL_ALIVE = "a placeholder for no death"
    PLACEHOLDER = "a placeholder date"
    NO_SUCH_PERSON = "a patient whom the table of persons lacks"
    UNASKED = "a kind of event that the task does not ask for"
    DENIED = "an observation that was answered with no"
    UNCODED = "an observation with no concept or ICD code"

    # Codes. Where a cell holds several and none is read, the first name in the alphabet is given.
    BAD_CODE = "a malformed code"
    DRUG_AS_DIAGNOSIS = "an ATC code in a diagnosis field"
    DRUG_AS_OPERATION = "an ATC code in an operation field"
    EXTERNAL_CAUSE = "an external cause"
    MORPHOLOGY_OR_OPERATION = "an operation, SNOMED or morphology code"
    NO_CODE = "no code"
    REDACTED = "redacted"
    EITHER_ICD_VERSION = "a code that could be ICD-9 or ICD-10"
    OTHER_ICD_VERSION = "an ICD version other than 9 or 10"
    FREE_TEXT = "free text, or a code that is not ICD"
    NOT_A_DRUG = "not a drug"
    FLUID_OR_FLUSH = "an infusion fluid or flush"
    UNCLASSED_DRUG = "a drug with no ATC class"

    # Records.
    BEFORE_BIRTH = "dated before birth"
    UNKNOWN_ADMISSION = "names an admission that is not in the source"
    RETURNED = "a return"
    CANCELLED = "cancelled by a return"
    NOTHING_DISPENSED = "nothing was dispensed"

    # Results.
    NO_VALUE = "no numeric value"
    NO_STORAGE_TIME = "no time of storage"
    TAKEN_OUTSIDE_STAYS = "names no admission, and was taken outside any stay"
    TAKEN_DURING_A_STAY = "names no admission, but was taken during a stay"
    STORED_AFTER_DISCHARGE = "stored after discharge"
    NOT_LAST_ON_ITS_DAY = "not the last result of its item on its day"
    NOT_LAST_IN_ITS_STAY = "not the last result of its item in its stay"

    # Records in one task.
    NOT_YET_KNOWN = "not known at an index date"
    FOR_LABELS_ONLY = "used for labels only"
    OUTSIDE_STAYS = "outside any stay"

    @classmethod
    def named(cls, name: str | None) -> "Reason":
        """SQL writes a name in lower case, and null for a row that it has not dropped."""
        return cls[name.upper()] if name else cls.KEPT
