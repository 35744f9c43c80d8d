"""However rows are divided into blocks, batches, files and shards, they give the same events."""

import gzip
from collections import Counter

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from ehrcommon.errors import UserError
from ehrprep.ingest import sharding
from ehrprep.ingest.events import stage
from ehrprep.ingest.grouping import grouped
from ehrprep.ingest.ledger import Account
from ehrprep.reading import batching, delimited
from ehrprep.reading.regular_lines import is_regular
from ehrprep.reading.tables import open_table
from ehrprep.reasons import Reason
from ehrprep.sources import find_source
from tests.ehrprep.pipeline.building import write_csv
from tests.ehrprep.pipeline.ingesting import describe, staged

PLAIN = "events: {files: parts, system: ICD10}"
SOUND = ["", "7", " x ", "Åsa", '""', '"a,b"', '"a ""b"""', "x^", "\ufeffy", "#", "NA"]
ODD = ['3" wide', '"a"b', '"two\nlines"', "a,b", "\n", "\r", '"']


def outcome(path):
    try:
        table = open_table(path, {"a", "b", "c"})
        return [row for batch in table.batches(["c", "a"]) for row in batch.rows()], +table.skipped
    except UserError as error:
        return str(error).partition("after line")[0]


@settings(max_examples=150)
@given(
    st.lists(st.lists(st.sampled_from(SOUND * 40 + ODD), min_size=3, max_size=3), max_size=40),
    st.sampled_from(["", "Ett uttag åt er\n\n"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "\n", "\n(2 rows)\n", "\n1,2"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_both_parsers_read_alike(tmp_path, rows, title, line_end, end, encoding):
    path = tmp_path / "table.csv"
    text = title + line_end.join(map(",".join, [["a", "b", "c"], *rows])) + end
    path.write_bytes(text.encode(encoding, "replace"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_PIECE_BYTES", 101)
        patch.setattr(delimited, "_PIECES_IN_BLOCK", 1)
        in_blocks = outcome(path)
        patch.setattr(delimited, "is_regular", lambda *_: False)
        assert in_blocks == outcome(path)


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        (b'1,"a,""b""",\r\n"",,"\xc3\xa5"\n' * 9000, True),
        (b"1,2,3,4\n1,2\n", False),
        (b'1,2,3" x\n1,2,3" y\n', False),
        (b"1,2\r3,4\n", False),
    ],
    ids=["quoted", "long and short", "inches", "bare return"],
)
def test_which_lines_are_regular(block, expected):
    assert is_regular(block, ",", 3, quoted=True) is expected


def test_a_large_file_with_a_broken_line_near_its_end_loses_only_that(data):
    lines = [f"{number},{'x' * 90},c\n" for number in range(150_000)]
    lines[140_000] = "1,2\n"
    (data / "table.csv.gz").write_bytes(gzip.compress(f"a,b,c\n{''.join(lines)}".encode(), 0))
    rows, skipped = outcome(data / "table.csv.gz")
    assert [int(number) for _, number in rows] == [*range(140_000), *range(140_001, 150_000)]
    assert skipped == {Reason.WRONG_WIDTH: 1}


@given(
    st.lists(st.tuples(st.sampled_from([-(2**63), 0, 1, 2**40]), st.sampled_from([None, 0, 1])), min_size=1)
)
def test_grouping_keeps_each_code_with_its_keys(rows):
    keys = pl.DataFrame(rows, {"patient": pl.Int64, "stay_key": pl.Int64}, orient="row")
    groups = grouped(keys, pl.Series(range(len(rows))))
    assert groups.height == len(set(rows))
    assert groups.explode("entries").sort("entries").drop("entries").rows() == rows


def write_parts(folder, parts):
    (folder / "parts").mkdir()
    for number, rows in enumerate(parts):
        write_csv(folder / "parts" / f"{number:02}.csv", "patient_id date code kind", rows)
    return folder


def test_small_files_are_staged_together_and_counted_apart(data, tmp_path):
    rows = [
        [[1, "2010-01-01", "I10", "icd"]] * 30 + [[2, "2010-01-01", "I10", "?"]] * lost for lost in range(3)
    ]
    describe(
        write_parts(data, rows), "events: {files: parts, columns: {system: kind}, systems: {icd: ICD10}}"
    )
    staging = stage(find_source(data), tmp_path, lambda _: None)
    (_, contacts) = staging.paths["contacts"]
    assert sorted(pl.read_parquet(contacts)["input"]) == [0, 1, 2]
    assert [staging.ledger.fates[Account(number, "rows")].total() for number in range(3)] == [0, 1, 2]
    assert sorted(staging.entries.table()["input", "rows"].rows()) == [(0, 30), (1, 30), (2, 30)]


def test_one_unreadable_file_among_many_is_named(data):
    parts = [[[1, "soon" if number == 7 else "2010-01-01", "I10", ""]] * 20 for number in range(9)]
    with pytest.raises(UserError, match=r"07.csv: 20 of 20 rows cannot be read"):
        staged(describe(write_parts(data, parts), PLAIN))


@pytest.mark.parametrize("step", [1, 37], ids=["sorted", "shuffled"])
def test_shards_are_even_and_hold_whole_patients(data, tmp_path, monkeypatch, step):
    monkeypatch.setattr(batching, "_MOST_ROWS", 100)
    rows = [
        [(number * step % 800 // 2 + 1) ** 3, f"{2000 + number % 2}-01-01", "I10", ""]
        for number in range(800)
    ]
    staging = stage(find_source(describe(write_parts(data, [rows]), PLAIN)), tmp_path, lambda _: None)
    before = staging.paths["contacts"]
    shards = sharding.shared_out(staging, 3)
    people, contacts = (
        [Counter(pl.read_parquet(shard[table])["patient"]) for shard in shards]
        for table in ("people", "contacts")
    )
    assert people == contacts
    assert [set(shard.values()) for shard in contacts] == [{2}] * 3
    assert sorted(map(len, contacts)) == [133, 133, 134]
    assert sum(not path.exists() for path in before) == (2 if step == 1 else 8)


def test_a_workbooks_error_cells_are_counted_as_in_its_csv_file(data):
    (data / "parts").mkdir()
    with xlsxwriter.Workbook(data / "parts" / "1.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(2, 1, ["patient_id", "date", "code", "age"])
        for row, error in enumerate(["#DIV/0!", "#REF!", "#N/A"], 3):
            sheet.write_row(row, 1, [1, "2010-01-01", "I10"])
            sheet.write_formula(row, 4, "=1/0", None, error)
    with pytest.raises(UserError, match=r"(?s)2 of 3 rows cannot be read.*not a number, in column age"):
        staged(describe(data, PLAIN))
