"""What became of every row and code that was read."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

from ehrcommon.errors import UserError
from ehrprep.sources.layout import Source
from ehrprep.sources.settings import FILE_NAME

KEPT = "kept"
# A handful of bad rows cannot mislead, unless they are most of the file.
_HANDFUL = 10


class Fate(NamedTuple):
    reason: str
    kept: bool = False
    fault: bool = False
    column: str = ""


class Account(NamedTuple):
    """An input's `rows`, the `codes` in rows that hold several, or the `values` of its optional columns."""

    input: int
    unit: str


class Ledger:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.read: Counter[Account] = Counter()
        self.fates: defaultdict[Account, Counter[Fate]] = defaultdict(Counter)
        self.first_rows: dict[tuple[Account, Fate], int] = {}

    def count(self, account: Account, fate: Fate, rows: int) -> None:
        if rows:
            self.fates[account][fate] += rows

    def records_of(self, number: int) -> Account:
        return Account(number, "rows" if self.source.inputs[number].layout.rows_are_records else "codes")

    def count_records(self, counted: list[tuple[int, str | None, bool, int]]) -> None:
        """Takes rows of input, reason for dropping (or null), whether that is a fault, and count."""
        for number, reason, fault, rows in counted:
            self.count(self.records_of(number), Fate(reason or KEPT, reason is None, fault), rows)

    def faults(self, account: Account) -> list[tuple[Fate, int]]:
        return [(fate, rows) for fate, rows in self.fates[account].most_common() if fate.fault]

    def refuse_misleading(self) -> None:
        share = self.source.settings.max_unreadable_share
        for account, read in self.read.items():
            faults = self.faults(account)
            lost = sum(rows for _, rows in faults)
            if lost > share * read and lost > min(_HANDFUL, read / 2):
                causes = "".join(f"\n  {rows:,}: {self.described(account, fate)}" for fate, rows in faults)
                raise UserError(
                    f"{self.source.inputs[account.input].table.path}: {lost:,} of {read:,} "
                    f"{'codes' if account.unit == 'codes' else 'rows'} cannot be read, "
                    f"so the cohort would mislead.{causes}\n"
                    f"Mend the file, or raise max_unreadable_share (now {share}) in {FILE_NAME}."
                )

    def described(self, account: Account, fate: Fate) -> str:
        places = [f"in column {fate.column}"] if fate.column else []
        if (row := self.first_rows.get((account, fate))) is not None:
            places.append(f"first at {self.source.inputs[account.input].table.place_of(row)}")
        return ", ".join([fate.reason, *places])

    def tables(self) -> list[dict[str, Any]]:
        """The manifest's `rows`, with the files of one table added up."""
        read: Counter[str] = Counter()
        fates: defaultdict[str, Counter[Fate]] = defaultdict(Counter)
        for account in sorted(self.read, key=lambda account: (account.input, account.unit != "rows")):
            if account.unit != "values":
                name = self.source.inputs[account.input].layout.name + " codes" * (account.unit == "codes")
                read[name] += self.read[account]
                for fate, rows in self.fates[account].items():
                    fates[name][fate._replace(column="")] += rows
        return [table_entry(name, read[name], fates[name]) for name in read]


def table_entry(name: str, read: int, fates: Counter[Fate]) -> dict[str, Any]:
    ordered = sorted(fates.items(), key=lambda item: (not item[0].kept, -item[1], item[0]))
    return {
        "table": name,
        "read": read,
        "fates": [
            {"reason": fate.reason, "kept": fate.kept, "fault": fate.fault, "rows": rows}
            for fate, rows in ordered
        ],
    }
