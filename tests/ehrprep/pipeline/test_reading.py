import bz2
import gzip
import zipfile
from datetime import date, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ehrcommon.errors import UserError
from ehrprep.reading import delimited
from ehrprep.reading.dates import DateColumn
from ehrprep.reading.ids import read_ids
from ehrprep.reading.tables import open_table
from tests.ehrprep.pipeline.building import build, write_csv, write_registers

CLEAN = 'id,code\n1,0389\n2,"a ""b"", c"\n'
ROWS = [("1", "0389"), ("2", 'a "b", c')]


def read(path):
    return open_table(path, {"id", "code"}).read(["id", "code"]).drop_nulls("id").rows()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.rstrip().encode(),
        f"Uttag från registret, 2021\n\n{CLEAN}\n,\n(2 rows)\n".encode("cp1252"),
        b'sep=;\n ID ;Code;Extra\n1; 0389 ;\n2;"a ""b"", c";\n',
        b'CODE\tid\n0389\t1\n"a ""b"", c"\t2\n',
    ],
)
def test_text_as_people_save_it(data, content):
    (data / "table.csv").write_bytes(content)
    assert read(data / "table.csv") == ROWS


def test_compressed_text(data):
    (data / "table.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    (data / "table.csv.bz2").write_bytes(bz2.compress(CLEAN.encode()))
    with zipfile.ZipFile(data / "table.zip", "w") as archive:
        archive.writestr("table.csv", CLEAN)
    assert [read(path) for path in data.iterdir()] == [ROWS] * 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("id,code,x\n1,2,3\n4,5", "cut short"),
        ("id,code\n1,2,3\n4,5\n", "another number of fields"),
        ('id,code\n1,"2\n3,4\n5,6\n', "quote left open"),
        ("id,code,CODE\n1,2,3\n", "more than one column named code"),
        ("id,code\n1," + "x" * 5 * delimited.LONGEST_LINE, "a line of over"),
    ],
    ids=lambda value: value[:20],
)
def test_broken_text_is_refused_with_its_cause(data, content, cause):
    (data / "table.csv").write_text(content, encoding="utf-8")
    with pytest.raises(UserError, match=cause):
        read(data / "table.csv")


def test_line_breaks_inside_quotes_lose_and_repeat_no_row(data, monkeypatch):
    monkeypatch.setattr(delimited, "LONGEST_LINE", 64)
    rows = [(str(number), "two\nlines" if number > 500 else "one") for number in range(1000)]
    table = open_table(write_csv(data / "table.csv", "id code", rows))
    assert pl.concat(table.batches(["id", "code"])).rows() == rows
    assert table.skipped[delimited.INSIDE_QUOTES] == 499


def dates(folder, values, **settings):
    table = open_table(write_csv(folder / "dates.csv", "day", [[value] for value in values]))
    return DateColumn(table, "day", **settings).read(pl.Series(values, dtype=pl.String)).to_list()


SPELLINGS = [
    "%Y-%m-%d",
    "%Y%m%d",
    "%Y/%m/%d",
    "%d%b%Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
]
CLOCKS = [" %H:%M:%S", "T%H:%M:%SZ", " %I:%M:%S %p", ":%H:%M:%S", " %H:%M:%S.000"]


@given(
    st.datetimes(datetime(1901, 1, 1), datetime(2300, 1, 1)),
    st.sampled_from(SPELLINGS),
    st.sampled_from(CLOCKS),
)
def test_every_spelling_of_a_date_reads_alike(tmp_path, moment, spelling, clock):
    moments = [moment.replace(microsecond=0), datetime(2010, 3, 25)]
    assert dates(tmp_path, [each.strftime(spelling + clock) for each in moments]) == moments


@given(st.lists(st.text("0123456789-/.: TJanå", max_size=12), min_size=1, max_size=5))
def test_no_text_crashes_the_date_reader_or_gains_a_year(tmp_path, values):
    for text, moment in zip(values, dates(tmp_path, values, stated_order="day first"), strict=True):
        assert moment is None or f"{moment.year:04}" in text


def test_ambiguous_dates_are_never_guessed(data):
    with pytest.raises(UserError, match=r"column day.*date_order"):
        dates(data, ["01/02/2010", "03/04/2010"])
    assert dates(data, ["01/02/2010"], stated_order="month first") == [datetime(2010, 1, 2)]
    assert dates(data, ["05-03-21", "16437", "2010-02-30"]) == [None] * 3
    assert dates(data, ["16437"], day_numbers_from=date(1960, 1, 1)) == [datetime(2005, 1, 1)]


def test_ids_read_alike_unless_a_spreadsheet_rounded_them():
    written = [
        "100000",
        " 100000.0",
        "1e+05",
        "100 000",
        "0100000",
        "1.23457E+15",
        "NA",
        "100.000",
        "#DIV/0!",
        "A7",
    ]
    keys, names = read_ids(pl.Series(written), zeros_matter=False)
    assert keys.to_list()[:-1] == [100_000] * 5 + [None] * 4
    assert names.drop_nulls().to_list() == ["A7"]


def test_no_text_crashes_the_code_reader_or_goes_uncounted(data):
    @given(
        st.lists(
            st.text(st.sampled_from("IEVN0149AX.,*†-/'\"%\\ \t\x00å"), min_size=1, max_size=9), max_size=40
        )
    )
    def collect(texts):
        codes.update(texts)

    codes = set()
    collect()
    write_csv(data / "ov.csv", "lopnr indatum hdia", [[1, "1995-01-01", code] for code in sorted(codes)])
    built = build(write_registers(data, settings="max_unreadable_share: 1"))
    assert sum(built.fates("outpatient codes").values()) == sum(
        len(list(filter(None, code.split(" ")))) for code in codes
    )
    assert all(
        token.split("/")[1].isalnum() for token in built.visits(1, "trajectories")["1995-01-01"].split()
    )
