"""How codes are read, mapped from ICD-10-CM to ICD-9-CM, and described."""

from collections import defaultdict
from contextlib import contextmanager

import duckdb
import polars as pl
import pytest

from ehrprep import drugs, icd
from ehrprep.database import bind, load, run
from ehrprep.ingest.codes import SHAPES
from tests.ehrprep.pipeline.mapped import gem_targets


@contextmanager
def database(**tables):
    tables |= {"icd_descriptions": icd.descriptions(), "icd_headings": icd.headings()}
    with duckdb.connect() as connection:
        for name, frame in tables.items():
            load(connection, name, frame)
        yield connection


def texts(columns, rows):
    return pl.DataFrame(list(rows), dict.fromkeys(columns.split(), pl.String), orient="row")


@pytest.fixture(scope="module")
def targets():
    equivalences = icd.general_equivalences()
    codes = {*icd.descriptions().filter(system="ICD10")["code"], *equivalences["icd10cm"]}
    concepts = texts("system code", (("ICD10", code) for code in codes))
    with database(concepts=concepts, general_equivalences=equivalences) as connection:
        mapped = run(connection, "tokens/gem_targets").table("code_map")
        return dict(mapped.aggregate("code, list(target ORDER BY target)").fetchall())


def test_the_map_agrees_with_the_reference_on_every_code(targets):
    expected = {code: sorted(parts) for code, parts in gem_targets().items()}
    assert [code for code in targets | expected if targets.get(code) != expected.get(code)] == []


def test_a_disease_gets_the_code_that_it_had_in_icd_9(targets):
    expected = {
        "I2510": ["41401"],
        "J449": ["496"],
        "J441": ["49121"],
        "F329": ["311"],
        "I10": ["4019"],
        "I509": ["4280"],
        "I428": ["4254"],
        "J9601": ["51881"],
        "R7881": ["7907"],
        "E041": ["2410"],
        "K7581": ["5718"],
        "Z8639": ["V1229"],
        "F0390": ["29420"],
        "E1142": ["25060", "3572"],
    }
    assert {code: targets[code] for code in expected} == expected


def test_a_newer_code_follows_a_relative_only_where_that_is_safe(targets):
    expected = {
        "I50810": ["4280"],
        "E7800": ["2720"],
        "N1830": ["5853"],
        "I219": ["41091"],
        "F32A": ["311"],
        "Z20822": ["V0179"],
        # COVID-19, diabetes with ketoacidosis, and a coma scale that shows no coma.
        "U071": None,
        "E1110": None,
        "R402410": None,
    }
    assert {code: targets.get(code) for code in expected} == expected


def test_newer_codes_against_the_gems_of_2018(targets, open_data):
    published = defaultdict(set)
    for line in (open_data / "cms-gems-2018/2018_I10gem.txt").read_text(encoding="ascii").splitlines():
        code, target, _ = line.split()
        published[code].add(target[:4])
    newer = published.keys() - set(icd.general_equivalences()["icd10cm"])
    agree = [{part[:4] for part in targets[code]} <= published[code] for code in newer & targets.keys()]
    print(f"GEMs of 2018: {len(agree):,} of {len(newer):,} newer codes are mapped, and {sum(agree):,} agree")
    assert len(agree) > 0.7 * len(newer)
    assert sum(agree) > 0.8 * len(agree)


def test_both_eras_of_the_real_demo_share_their_tokens(targets, open_data):
    rows = pl.read_csv(open_data / "mimic-iv-demo-2.2/hosp/diagnoses_icd.csv.gz", infer_schema=False)
    earlier = set(rows.filter(icd_version="9")["icd_code"].str.head(4))
    later = rows.filter(icd_version="10")["icd_code"]
    shared = [any(part[:4] in earlier for part in targets.get(code, [])) for code in later]
    print(f"MIMIC-IV demo: {sum(shared):,} of {len(shared):,} ICD-10 rows get a token that an ICD-9 row has")
    assert sum(shared) > 0.85 * len(shared)


def test_padding_is_dropped_and_other_uses_of_x_are_kept():
    expected = {
        ("I10X", "10"): ("ICD10", "I10"),
        ("i50.x", None): ("ICD10", "I50"),
        ("R69XX", None): ("ICD10", "R69"),
        ("I509X", "10"): ("ICD10", "I509"),
        ("T360X1A", "10"): ("ICD10", "T360X1A"),
        ("W19.XXXA", None): ("ICD10", "W19XXXA"),
        ("X59X", "10"): ("ICD10", "X59"),
        ("428X", "9"): ("ICD9", "428X"),
        ("V58X", "9"): ("ICD9", "V58X"),
    }
    entries = texts("text version", expected).with_row_index("entry")
    entries = entries.with_columns(input=0, notation=pl.lit("ICD"))
    with database(entries=entries, icd_codes=icd.descriptions()) as connection:
        bind(connection, **SHAPES)
        readings = run(connection, "codes/icd_readings").table("icd_readings").order("entry")
        assert readings.select("system, code").fetchall() == list(expected.values())


def assert_described(expected, own=()):
    with database(
        asked_for=texts("system code", (name.split("/", 1) for name in expected)),
        source_descriptions=texts("system code description", own),
        class_examples=drugs.class_examples(),
    ) as connection:
        run(connection, "codes/descriptions")
        found = connection.sql("SELECT system || '/' || code, description FROM described('asked_for')")
        assert sorted(found.fetchall()) == sorted(expected.items())


def test_swedish_codes_have_the_whos_meaning():
    assert_described(
        {
            "ICD10/C509": "Malignant neoplasm: Breast, unspecified",
            "ICD10/Z921": "Personal history of long-term (current) use of anticoagulants",
            "ICD10/E110": "Type 2 diabetes mellitus with coma",
            "ICD10/I109": "Essential (primary) hypertension (under I10)",
            "ICD9/428A": "Heart failure (under 428)",
            "ICD8/4270": None,
        }
    )


def test_american_codes_of_any_length_borrow_no_detail():
    assert_described(
        {
            "ICD10/C50": "Malignant neoplasm of breast",
            "ICD10/C509": "Malignant neoplasm of breast of unspecified site",
            "ICD10/C5091": "Malignant neoplasm of breast of unspecified site, female",
            "ICD10/E110": "Type 2 diabetes mellitus with hyperosmolarity",
            "ICD10/W19XXXA": "Unspecified fall, initial encounter",
            "ICD9/4140": "Coronary atherosclerosis",
            "ICD9/41401": "Coronary atherosclerosis of native coronary artery",
        }
    )


def test_drugs_read_as_their_ingredient_or_class():
    furosemide = "The drug class of furosemide, torsemide, bumetanide"
    assert_described(
        {
            "ATC/C10AA05": "Atorvastatin",
            "ATC/A10BD07": "A combination such as metformin + sitagliptin",
            "ATC/C03CA": furosemide,
            "ATC/C03CA03": f"{furosemide} (under C03CA)",
        }
    )


def test_the_sources_own_descriptions_win():
    own = [
        ("ICD9", "4280", "Hjärtsvikt"),
        ("OMOP", "1118", "Celecoxib"),
        ("LAB", "50912/Q5", "Creatinine, high"),
        (
            "ICD10PCS",
            "02HV33Z",
            "Insertion of Infusion Device into Superior Vena Cava, Percutaneous Approach",
        ),
        ("ICD10PCS", "02HV01Z", "Insertion of Radioactive Element into Superior Vena Cava, Open Approach"),
    ]
    expected = {f"{system}/{code}": text for system, code, text in own}
    cut = "Insertion of ... into Superior Vena Cava ... Approach"
    assert_described(expected | {"OMOP/11180": None, "OMOP/111": None, "ICD10PCS/02HV": cut}, own)
