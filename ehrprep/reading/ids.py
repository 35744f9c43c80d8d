"""Ids as 64-bit keys, so that the SAS number 1 joins the text `1`."""

import polars as pl

from ehrprep.reading.tables import given

_LARGEST_EXACT_FLOAT = 2**53
_MANGLED = "|".join(
    [
        r"(?i)^\d([.,]\d+)?e\+\d+$",  # rounded into scientific notation
        r"^\d{1,3}(\.\d{3})+$",  # 1.000 could be one or a thousand
        r"^#.*[!?A]$",  # a spreadsheet's error value
        r"(?i)^((grand |sub)?totals?|totalt|sum|summa|-?inf):?$",  # a spreadsheet's last row, or an overflow
        r"\uFFFD",  # a replaced letter may have been any letter
    ]
)


def read_ids(values: pl.Series, zeros_matter: bool) -> tuple[pl.Series, pl.Series | None]:
    """The keys, null where unreadable, and the text of those ids that are not whole numbers."""
    if values.dtype.is_float():
        is_exact = (values == values.floor()) & (values.abs() < _LARGEST_EXACT_FLOAT)
        return pl.select(pl.when(is_exact).then(values).cast(pl.Int64)).to_series(), None
    if values.dtype.is_integer() or values.dtype == pl.String:
        numbers = values.cast(pl.Int64, strict=False)
        is_as_written = values.dtype.is_integer() or not zeros_matter
        if numbers.null_count() == values.null_count() and (
            is_as_written or numbers.cast(pl.String).equals(values)
        ):
            return numbers, None

    text = pl.col("text")
    digits = (
        # R writes 100000 as 1e+05.
        pl.when(text.str.contains(r"^\de\+0\d$"))
        .then(text.cast(pl.Float64, strict=False).cast(pl.Int64, strict=False).cast(pl.String))
        .when(text.str.contains(r"^\d{1,3}([,\s]\d{3})+$"))
        .then(text.str.replace_all(r"\D", ""))
        .otherwise(text.str.replace(r"^(-?\d+)[.,]0{1,2}$", "$1"))
    )
    number = digits.cast(pl.Int64, strict=False)
    if zeros_matter:
        number = pl.when(number.cast(pl.String) == digits).then(number)
    name = pl.when(pl.col("number").is_null() & ~text.str.contains(_MANGLED)).then(text)
    frame = (
        pl.DataFrame({"text": given(values).str.normalize("NFKC")})
        .with_columns(number=number)
        .with_columns(name=name)
    )
    hashed = pl.when(pl.col("name").is_not_null()).then(pl.col("name").hash().reinterpret(signed=True))
    return frame.select(pl.coalesce("number", hashed)).to_series(), frame["name"]
