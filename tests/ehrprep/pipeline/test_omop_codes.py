"""What OMOP's records mean, with and without the vocabulary."""

import csv

import polars as pl
import pytest

from ehrcommon.errors import UserError
from ehrprep import Options
from ehrprep.preparation import open_source, read_events
from ehrprep.sources.omop_vocabulary import Vocabulary
from tests.ehrprep.pipeline.building import build, write_csv, write_task
from tests.ehrprep.pipeline.ingesting import ingested
from tests.ehrprep.pipeline.omop_tables import write_omop, write_vocabulary
from toobert.inputs.vocabulary import Vocabulary as ModelVocabulary
from toobert.settings import ModelSettings

# Each of the persons 1 to 9 has pneumonia, and a year later the concept with their own number.
SNOMED = "".join(f"{n} - 2010-01-01 local 10\n{n} - 2011-01-01 local {n}\n" for n in range(1, 10))
CONDITIONS = """
    11 - 2010-01-01 G30..00 0 31
    11 - 2010-01-01 G30z.00 10
    11 - 2010-01-01 local 5 32
    11 - 2011-01-01 I50.9 0 23 32901
    12 - 2010-01-01 J18.9
    12 - 2010-01-01 I50.9 2 23 32892
    12 - 2010-01-01 I50.9 2 23 0 Ruled-out
    12 - 2011-01-01 I50.9 2 23 32908
"""
TABLES = {
    "condition_occurrence": SNOMED + CONDITIONS,
    "drug_exposure": "\n".join(f"2 2010-01-01 {drug}" for drug in (43, 46, 48, 49, "0 N02BE01")),
    "observation": "3 2010-01-01 Z99.2\n3 2010-01-01 871\n3 2010-01-01 x 11 4188540",
    "procedure_occurrence": "4 2010-01-01 x 52\n4 2010-01-01 0DTJ4ZZ 0",
    "measurement": "4 - 2010-01-01 51 2.5\n6 77 2010-01-01 51 0.5\n3 - 2010-01-01 51",
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_vocabulary(write_omop(tmp_path_factory.mktemp("omop") / "source", **TABLES))


@pytest.fixture(scope="module")
def hf(source):
    return build(source)


def test_the_built_in_task_finds_heart_failure_in_snomed(hf):
    assert [person for person in range(1, 10) if hf.decision(person) == 1] == [2, 3, 4, 6]


def test_a_concept_answers_only_to_icd_codes_that_say_no_more_than_it(source, tmp_path):
    events = read_events(
        open_source(source, Options()), tmp_path / "out", tmp_path, Options(cache=False)
    ).events
    concepts = pl.read_parquet(events.path("concepts")).filter(system="OMOP").select("concept", id="code")
    aliases = pl.read_parquet(events.path("aliases")).filter(system="ICD10").join(concepts, on="concept")
    assert dict(aliases.group_by("id").agg(pl.col("code").sort().str.join(" ")).rows()) == {
        "1": "I519",
        "2": "I509",
        "3": "I5030",
        "4": "I509",
        "5": "I10",
        "6": "I10 I110 I509",
        "7": "I519",
        "8": "I420",
        "9": "I400",
    }


def test_a_concepts_token_has_its_ancestors_as_parents(hf):
    rows = pl.read_parquet(hf.folder / "vocabulary.parquet").drop_nulls("parents")
    assert dict(rows["code", "parents"].rows())["OMOP/3"] == ["OMOP/2", "OMOP/1"]
    vocabulary = ModelVocabulary.read(hf.folder).for_model(ModelSettings())
    lineage = vocabulary.lineage[vocabulary.ids["OMOP/3"]]
    assert [vocabulary.names[place] for place in lineage if place] == ["OMOP/3", "OMOP/2", "OMOP/1"]
    assert "OMOP/2" in vocabulary.tokens
    assert len(vocabulary.ids) == len(vocabulary.names)


def test_the_source_concept_decides_what_a_code_is(hf):
    assert hf.visits(11) == {"2010-01-01": "ICD9/4019 OMOP/10 OMOP/31"}


def test_drugs_reach_atc_through_the_vocabulary_or_an_ingredients_name(hf):
    whole = hf.visits(2, "trajectories")["2010-01-01"]
    assert whole == "ATC/A10B ATC/C03C ATC/M01A ATC/N02B OMOP/10 OMOP/49"
    # A drug of no class may be one of those that the task removes.
    assert hf.visits(2) == {"2010-01-01": "ATC/A10B ATC/M01A ATC/N02B OMOP/10"}
    assert hf.measured("drugs_unmapped") == 1


def test_observations_hold_status_codes(hf):
    assert hf.visits(3) == {"2010-01-01": "ICD10/Z992 OMOP/10"}
    assert hf.fates("observation") == {
        "kept": 1,
        "an observation that was answered with no": 1,
        "an observation with no concept or ICD code": 1,
    }


def test_the_status_decides_main_and_ruled_out_diagnoses(source, hf, tmp_path):
    assert (hf.decision(12), hf.visits(12)) == (1, {"2010-01-01": "ICD10/J189"})
    task = write_task(tmp_path, "outcome: {codes: {ICD10: [I50]}, sources: [main]}")
    rows = build(source, task, tmp_path / "out").rows("labelled")
    assert [person for person, row in rows.items() if row["label"]] == ["11"]


def test_phenotypes_of_concepts_take_their_descendants(source, tmp_path):
    task = """
        phenotypes:
          failure: {codes: {OMOP: [2, 11]}, except: {SNOMED: ["418304008"]}}
          high: {codes: {LOINC: [2160-0]}, above: 2}
          tested: {codes: {OMOP: [51]}}
          operated: {codes: {OMOP: [52]}}
          mixture: {codes: {ATC: [A10BD]}}
          celecoxib: {codes: {OMOP: [47]}}
        outcome: {phenotype: failure}
        describe: [high, tested, operated, mixture, celecoxib]
        horizon: {index_date: 2010-06-01, months: 12}
        extra_tokens: [procedures, labs]
        lab_bins: 2
    """
    built = build(source, write_task(tmp_path, task), tmp_path / "out")
    assert {person for person, row in built.rows("labelled").items() if row["label"]} == {
        "2",
        "4",
        "6",
        "11",
        "12",
    }
    baseline = pl.read_parquet(built.folder / "baseline.parquet")
    holders = {name: "".join(baseline.filter(name)["patient_id"].sort()) for name in baseline.columns[2:]}
    assert holders == {"high": "4", "tested": "346", "operated": "4", "mixture": "", "celecoxib": "2"}
    assert built.visits(4) == {"2010-01-01": "ICD10PCS/0DTJ OMOP/10 OMOP/51/Q2 OMOP/52"}
    described = dict(pl.read_parquet(built.folder / "vocabulary.parquet")["code", "description"].rows())
    assert described["OMOP/10"] == "Pneumonia"
    assert described["OMOP/51/Q2"].startswith("Creatinine, bin 2")


@pytest.mark.parametrize(("has_vocabulary", "concept"), [(True, 999), (False, 11)])
def test_a_concept_that_the_source_cannot_show_is_refused(data, tmp_path, has_vocabulary, concept):
    write_omop(data, condition_occurrence=SNOMED)
    task = write_task(tmp_path, f"outcome: {{codes: {{OMOP: [2, {concept}]}}}}")
    with pytest.raises(UserError, match=f"no record has the concept {concept},"):
        build(write_vocabulary(data) if has_vocabulary else data, task)


def test_diagnoses_that_an_icd_list_cannot_reach_are_refused(data):
    with pytest.raises(UserError, match="18 of the 22 diagnoses in condition_occurrence have none"):
        build(write_omop(data, condition_occurrence=SNOMED))
    with pytest.raises(UserError, match=r"(?s)CONDITION_OCCURRENCE.csv.*20: free text"):
        ingested(write_omop(data, condition_occurrence="1 - 2010-01-01 84114007\n" * 20))


def test_cached_events_spare_the_vocabulary(source, hf, tmp_path, monkeypatch):
    read_events(open_source(source, Options()), tmp_path / "hf", tmp_path, Options())
    monkeypatch.delattr(Vocabulary, "batches")
    assert build(source, "hf", tmp_path / "hf", Options()).tables() == hf.tables()


def test_omop_as_a_spreadsheet_saves_it(data, hf):
    write_vocabulary(write_omop(data, **TABLES))
    path = data / "PERSON.csv"
    text = path.read_text(encoding="utf-8").replace("person_id", "Person Id").replace("1950", '"1,950"')
    path.write_text(text, encoding="utf-8")
    header, *concepts = (data / "CONCEPT.csv").read_text(encoding="utf-8").splitlines()
    padded = [[f" {cell} " for cell in line.replace("\t", ".0\t", 1).split("\t")] for line in concepts]
    write_csv(data / "CONCEPT.csv", header, padded, delimiter="\t", quoting=csv.QUOTE_ALL)
    path = data / "CONCEPT_RELATIONSHIP.csv"
    path.write_text(path.read_text(encoding="utf-8").replace("Maps to", "Maps\xa0to"), encoding="utf-8")
    path = data / "CONDITION_OCCURRENCE.csv"
    text = (
        path.read_text(encoding="utf-8").replace("local,5,32", '"401,9",5,0').replace("J18.9", "J18.9\xa0\t")
    )
    path.write_text(text, encoding="utf-8")
    assert build(data).tables() == hf.tables()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"no fame", b"no\tfame", "1 lines cannot be read"),
        (b"\n48\t", b"\n4.8E+07\t", "1 concept ids are not"),
    ],
)
def test_a_vocabulary_that_loses_its_lines_is_refused(data, old, new, cause):
    path = write_vocabulary(write_omop(data, settings="max_unreadable_share: 0.01")) / "CONCEPT.csv"
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(UserError, match=f"CONCEPT.csv: {cause}"):
        ingested(data)


def test_a_placeholder_year_of_birth_gives_no_age(data):
    write_csv(write_omop(data) / "PERSON.csv", "person_id year_of_birth", [[901, 1], [902, 2000]])
    assert ingested(data).of_patients("birth_date") == {901: None, 902: "2000-07-01"}


def test_a_diagnosis_is_found_where_a_conversion_has_moved_it(data):
    write_omop(data, procedure_occurrence="1 2002-01-01 Z51.11 52\n2 2002-01-01 V58.11 52\n3 2002-01-01 x 52")
    header = "person_id measurement_date measurement_concept_id measurement_source_value"
    write_csv(data / "MEASUREMENT.csv", header, [[3, "2002-01-01", 51, "R97.20"]])
    lists = {"chemotherapy": {"ICD10": ["Z511"], "ICD9": ["V581"]}, "antigen": {"ICD10": ["R972"]}}
    task = {
        "phenotypes": {name: {"codes": codes} for name, codes in lists.items()},
        "outcome": {"codes": {"ICD10": ["I50"]}},
    }
    assert build(data, write_task(data, task)).manifest["phenotypes"] == {"chemotherapy": 2, "antigen": 1}
