"""Tables written batch by batch, in any format."""

import gzip
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.parquet as pq

from ehrcommon.errors import UserError


class TableWriter(ExitStack):
    """Adds each batch to the file of its name, and counts the rows. The name's ending decides the format."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self.rows: dict[str, int] = {}
        self._open: dict[str, Any] = {}

    def add(self, name: str, table: pl.DataFrame, swedish: bool = False) -> None:
        """Swedish text has semicolons and decimal commas, in Windows-1252."""
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        if path.suffix == ".parquet":
            self._add_parquet(name, table)
        elif path.suffix in (".sas7bdat", ".dta"):
            name = self._add_part(name, table)
        else:
            self._add_text(name, table, swedish)
        self.rows[name] = self.rows.get(name, 0) + table.height

    def _add_parquet(self, name: str, table: pl.DataFrame) -> None:
        batch = table.to_arrow()
        if name not in self._open:
            writer = pq.ParquetWriter(self.folder / name, batch.schema, compression="zstd")
            self._open[name] = self.enter_context(writer)
        self._open[name].write_table(batch, row_group_size=250_000)

    def _add_text(self, name: str, table: pl.DataFrame, swedish: bool) -> None:
        first = name not in self._open
        if first:
            stream: Any = self.enter_context((self.folder / name).open("wb"))
            if name.endswith(".gz"):
                # Faster levels give a fifth more bytes than real files have, which would skew benchmarks.
                stream = self.enter_context(
                    gzip.GzipFile(fileobj=stream, mode="wb", compresslevel=6, mtime=0)
                )
            self._open[name] = stream
        text = table.write_csv(
            include_header=first,
            separator="\t" if ".tsv" in name else ";" if swedish else ",",
            decimal_comma=swedish,
            datetime_format="%Y-%m-%d %H:%M:%S",
        )
        self._open[name].write(text.encode("cp1252" if swedish else "utf-8"))

    def _add_part(self, name: str, table: pl.DataFrame) -> str:
        """SAS and Stata files cannot grow, so each further batch is a file of its own."""
        import pyreadstat

        stem, ending = name.split(".")
        if earlier := sum(written.startswith(stem) for written in self.rows):
            name = f"{stem}_del{earlier + 1}.{ending}"
        # SAS has one kind of number, and it is floating point.
        table = table.with_columns(pl.selectors.integer().cast(pl.Float64))
        write = pyreadstat.write_dta if ending == "dta" else pyreadstat.write_sas7bdat
        try:
            write(table, self.folder / name)
        except pyreadstat.ReadstatError as error:
            # ReadStat drops the system's reason.
            raise UserError(
                f"Cannot write {name} in {self.folder.parent}: {error}. "
                "Is the disk full, or does ulimit -f limit the size of a file?"
            ) from None
        return name
