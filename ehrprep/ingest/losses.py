"""Which rows a build leaves out on purpose. Any other reason is a loss, and a large one stops the build."""

from ehrprep.reasons import Reason

_NO_RECORD = {Reason.NOT_A_ROW, Reason.CONTINUED, Reason.EMPTY_ROW, Reason.UNASKED}
_INTENDED = {
    Reason.STILL_ALIVE,
    Reason.EXTERNAL_CAUSE,
    Reason.FLUID_OR_FLUSH,
    # Only a task that searches for drugs depends on these, and its plan refuses the loss.
    Reason.UNCLASSED_DRUG,
    Reason.RETURNED,
    Reason.CANCELLED,
    Reason.NOTHING_DISPENSED,
    Reason.TAKEN_OUTSIDE_STAYS,
    Reason.STORED_AFTER_DISCHARGE,
    Reason.NOT_LAST_ON_ITS_DAY,
    Reason.NOT_LAST_IN_ITS_STAY,
}


def is_no_record(reason: str, unit: str) -> bool:
    """R fills a register's unused diagnosis columns with NA."""
    return reason in _NO_RECORD or (reason, unit) == (Reason.NO_CODE, "codes")


def is_intended(reason: str) -> bool:
    return reason in _INTENDED
