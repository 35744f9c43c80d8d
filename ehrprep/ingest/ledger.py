"""What became of every row and code that was read."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from ehrcommon.errors import UserError
from ehrprep.ingest.losses import is_intended, is_no_record
from ehrprep.reasons import Reason
from ehrprep.sources.layout import Source
from ehrprep.sources.settings import FILE_NAME

# A handful of bad rows cannot mislead, unless they are most of the file.
_HANDFUL = 10


def is_many(part: int, whole: int, share: float) -> bool:
    return part > share * whole and part > min(_HANDFUL, whole / 2)


class Fate(NamedTuple):
    """`reason` is a Reason if anything depends on it, and may otherwise be mere wording."""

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
            self.count(self.records_of(number), Fate(Reason.named(reason), reason is None, fault), rows)

    def refuse_misleading(self) -> None:
        for accounts in self._files_and_tables():
            self._refuse_unreadable(accounts)
            if accounts[0].unit != "values":
                self._refuse_dropped(accounts)
        self._refuse_empty()

    def _files_and_tables(self) -> Iterator[list[Account]]:
        """Each account alone, and then those of one table together."""
        tables: defaultdict[tuple[str, str], list[Account]] = defaultdict(list)
        for account in list(self.read):
            tables[self.source.inputs[account.input].name, account.unit].append(account)
            yield [account]
        yield from (accounts for accounts in tables.values() if len(accounts) > 1)

    def refuse_unreadable(self, number: int) -> None:
        """Spares the user the wait for the other files."""
        for unit in ("rows", "values"):
            self._refuse_unreadable([Account(number, unit)])

    def _refuse_unreadable(self, accounts: list[Account]) -> None:
        share = self.source.settings.max_unreadable_share
        faults = [entry for entry in self._entries(accounts) if entry[1].fault]
        read = sum(self.read[account] for account in accounts)
        if is_many(sum(rows for *_, rows in faults), read, share):
            raise UserError(
                f"{self._stated(accounts, faults, read, 'cannot be read')}\n"
                f"Mend the file, or raise max_unreadable_share (now {share}) in {FILE_NAME}."
            )

    def _refuse_dropped(self, accounts: list[Account]) -> None:
        layout, unit = self.source.inputs[accounts[0].input].layout, accounts[0].unit
        read, losses = sum(self.read[account] for account in accounts), []
        for account, fate, rows in self._entries(accounts):
            if is_no_record(fate.reason, unit):
                read -= rows
            elif not (
                fate.kept or fate.fault or is_intended(fate.reason) or fate.reason in layout.leaves_out
            ):
                losses.append((account, fate, rows))
        lost = sum(rows for *_, rows in losses)
        if lost > max(_HANDFUL, self.source.settings.droppable_share(layout.name) * read):
            raise UserError(
                f"{self._stated(accounts, losses, read, 'would be left out')}\n"
                f"If the loss is intended, add `max_dropped_share: {{{layout.name}: 1}}` to {FILE_NAME}."
            )

    def _refuse_empty(self) -> None:
        empty = set(self.empty_inputs)
        with_rows = {item.name for number, item in enumerate(self.source.inputs) if number not in empty}
        for item in (self.source.inputs[number] for number in sorted(empty)):
            if item.name not in with_rows and not item.layout.may_be_empty:
                raise UserError(
                    f"{item.table.path} has only a header, so the files of {item.layout.name} hold no rows. "
                    f"Export it again. If it is optional, list it under `ignore` in {FILE_NAME}."
                )

    @property
    def empty_inputs(self) -> list[int]:
        return sorted(
            account.input for account, fates in self.fates.items() if Fate(Reason.ONLY_A_HEADER) in fates
        )

    def _entries(self, accounts: list[Account]) -> list[tuple[Account, Fate, int]]:
        entries = [(account, *entry) for account in accounts for entry in self.fates[account].items()]
        return sorted(entries, key=lambda entry: -entry[2])

    def _stated(
        self, accounts: list[Account], entries: list[tuple[Account, Fate, int]], read: int, verb: str
    ) -> str:
        """Names the file that loses most, and its causes."""
        worst, others = entries[0][0], f" and {len(accounts) - 1:,} more" * (len(accounts) > 1)
        causes = (
            f"\n  {rows:,}: {self.described(worst, fate)}" for each, fate, rows in entries if each == worst
        )
        return (
            f"{self.source.inputs[worst.input].table.path}{others}: {sum(rows for *_, rows in entries):,} of "
            f"{read:,} {'codes' if worst.unit == 'codes' else 'rows'} {verb}, "
            f"so the cohort would mislead.{''.join(causes)}"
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
            {"reason": str(fate.reason), "kept": fate.kept, "fault": fate.fault, "rows": rows}
            for fate, rows in ordered
        ],
    }
