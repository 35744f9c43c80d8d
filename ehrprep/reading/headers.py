"""Columns' names, and the search for the line that holds them."""

from collections.abc import Collection, Iterable


def plain_name(column: str) -> str:
    """`Person Id` is `person_id`. Letters outside ASCII become `?`, as Windows-1252 loses them."""
    return "_".join(column.lower().split()).encode("ascii", "replace").decode()


def count_expected(cells: Iterable[str], expect: Collection[str]) -> int:
    return sum(plain_name(cell) in expect for cell in cells)


def lines_that_mention(lines: list[str], expect: Collection[str]) -> list[bool]:
    """No other line can hold such a column, however it is split."""
    names = [name.replace('"', "") for name in expect]
    return [any(map(plain_name(line).replace('"', "").__contains__, names)) for line in lines]
