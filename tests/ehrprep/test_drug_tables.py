"""The shipped tables: consistent in themselves, and checked against open data."""

import gzip
import zipfile

import polars as pl

from ehrprep.drugs import class_examples, classify, coded, names
from ehrprep.drugs.routes import ROUTE_WORDS
from ehrprep.drugs.user_map import ATC_CODE
from ehrprep.tasks.loading import BUILT_IN, load_task

LISTED = {
    code
    for task in map(load_task, BUILT_IN.glob("*.yaml"))
    for code in task.removed_drugs + task.never_control_drugs
}

# Name stems of the listed ingredients, written apart from the tables so that they can check them.
LISTED_STEMS = (
    r"(?i)pril(at)?\b|sartan|flozin|gliptin|(lira|sema|dula|albi)glutide|(exe|lixise)natide|glitazone|glinide"
    r"|metformin|\bgl[iy](bur|piz|mep)|acarbose|miglitol|tolazam|tolbutam|chlorpropam|pramlintide|semide"
    r"|bumetanide|ethacryn|spironol|(epl|fin)erenone|amiloride|triamterene|digoxin$|ivabradine|vericiguat"
    r"|donepezil|memantine|rivastigmine|galantamine"
)


def classified(frame, **tables):
    absent = {"drug", "ndc", "route", "strength", "drug_type"} - set(frame.columns)
    return classify(frame.with_columns(**dict.fromkeys(absent)), **tables)


def is_listed(code):
    return code.str.contains(f"^({'|'.join(LISTED)})")


def caught(prefix):
    return pl.col("atc").list.eval(pl.element().str.starts_with(prefix)).list.any()


def test_tables_are_well_formed():
    entries, classes = names.entries(), names.classes().explode("atc")
    assert entries["name"].is_unique().all()
    assert set(classes["name"]) == set(entries["name"])
    assert set(entries["ingredient"].explode()) <= set(entries["name"])
    assert set(classes["kind"]) <= {names.ANY_ROUTE, *ROUTE_WORDS}
    assert set(classes.filter(kind=names.ANY_ROUTE)["name"]) == set(entries["name"])
    assert classes.filter(~pl.col("atc").str.contains(ATC_CODE)).is_empty()
    assert classes.filter(kind="eye")["atc"].str.starts_with("S01").all()


def test_every_spelling_gives_its_own_entrys_codes():
    usual = names.classes().filter(kind=names.ANY_ROUTE).select("name", expected=pl.col("atc").list.sort())
    spelt = (
        names.entries()
        .select("name", drug=pl.concat_str("name", "other_names", separator="|", ignore_nulls=True))
        .with_columns(pl.col("drug").str.split("|"))
        .explode("drug")
        .join(usual, on="name")
    )
    # An unknown route keeps words such as "enema" in a spelling from choosing one.
    found = names.classify_names(
        spelt.with_row_index("row").with_columns(kind=pl.lit(""), strength=None), "drug"
    )
    codes = found.group_by("row").agg(pl.col("code").unique().sort())
    result = spelt.with_row_index("row").join(codes, on="row", how="left")
    assert result.filter(pl.col("code").ne_missing(pl.col("expected")))["drug"].to_list() == []


def test_no_code_is_too_short_for_a_built_in_task():
    too_short = {code[:length] for code in LISTED for length in range(len(code))}
    assert set(names.classes()["atc"].explode()) & too_short == set()


def test_ingredients_have_full_codes_of_their_own():
    usual = (
        names.classes()
        .filter(kind=names.ANY_ROUTE)
        .explode("atc")
        .join(names.entries().drop("atc"), on="name")
    )
    is_full = pl.col("atc").str.len_chars() == 7
    for table in ("ingredients", "combinations"):
        full = usual.filter(table=table).group_by("name").agg(is_full.all())["atc"]
        print(f"{table}: {full.sum():,} of {len(full):,} have seven characters")
        assert full.mean() > 0.95
    sharing = usual.filter(is_full, pl.col("table") == "ingredients").filter(pl.col("atc").is_duplicated())
    assert set(sharing["atc"]) == {"R07AA02"}  # The natural surfactants.


def test_no_route_or_combination_hides_a_listed_ingredient():
    single = (
        names.classes().explode("atc").filter(is_listed(pl.col("atc")), ~pl.col("name").str.contains(r"\+"))
    )
    holders = (
        names.entries()
        .select("ingredient", drug="name")
        .explode("ingredient")
        .join(single.select(ingredient="name", own="atc"), on="ingredient")
        .join(pl.DataFrame({"route": [None, "PO", "IV", "OU", "TP", "IH", "PR"]}), how="cross")
    )
    result = classified(holders)
    for prefix in ("A10BK", "A10B", "C01A", "C03C", "C03D", "C09", "N06D"):
        holding = result.filter(pl.col("own").str.starts_with(prefix))
        assert holding.height > 0
        assert holding.filter(~caught(prefix))["drug"].to_list() == []


def test_every_class_has_examples():
    examples = dict(class_examples().rows())
    codes = names.classes()["atc"].explode()
    assert set(examples) == {code[:length] for code in codes for length in (1, 3, 4, 5, 7)}
    assert (examples["A10BK03"], examples["A10BD07"]) == ("empagliflozin", "metformin + sitagliptin")
    assert examples["C03C"] == "ethacrynic acid, furosemide, torsemide"


def test_coverage_of_the_mimic_demo(open_data):
    rows = pl.read_csv(open_data / "mimic-iv-demo-2.2/hosp/prescriptions.csv.gz", infer_schema=False)
    drugs = classified(rows.rename({"prod_strength": "strength"})).filter(~pl.col("carrier"))
    mapped = drugs["method"].count()
    print(f"MIMIC-IV demo: {mapped:,} of {drugs.height:,} prescriptions get a class")
    assert mapped / drugs.height >= 0.95
    assert drugs.filter(pl.col("route").str.contains("EYE"), ~caught("S01")).is_empty()


def health_canada(open_data):
    with zipfile.ZipFile(open_data / "health-canada-dpd/allfiles.zip") as archive:

        def read(name, **positions):
            table = pl.read_csv(archive.read(f"{name}.txt"), has_header=False, infer_schema=False)
            return table.select(id=pl.nth(0), **{name: pl.nth(index) for name, index in positions.items()})

        ingredients = (
            read("ingred", drug=2, amount=4, unit=5)
            .group_by("id")
            .agg(
                pl.col("drug").sort().str.join("; "),
                single=pl.len() == 1,
                strength=(pl.col("amount") + pl.col("unit")).first(),
            )
        )
        return (
            read("drug", use=2)
            .filter(use="Human")
            .join(read("ther", theirs=1).filter(pl.col("theirs").str.len_chars() >= 4), on="id")
            .join(ingredients, on="id")
            .join(read("route", route=2).group_by("id").agg(pl.col("route").sort().str.join("; ")), on="id")
        )


def test_agreement_with_health_canada(open_data):
    ours = pl.col("atc").list.eval(pl.element().str.head(4))
    result = classified(health_canada(open_data)).with_columns(
        agrees=ours.list.contains(pl.col("theirs").str.head(4))
    )
    mapped = result.drop_nulls("method")
    single = mapped.filter("single")
    print(
        f"Health Canada: {mapped.height:,} of {result.height:,} products get a class; "
        f"{mapped['agrees'].sum():,} agree; "
        f"of {single.height:,} with one ingredient, {single['agrees'].sum():,}"
    )
    assert mapped.height / result.height >= 0.85
    assert mapped["agrees"].mean() >= 0.95
    assert single["agrees"].mean() >= 0.97
    full = mapped.filter(pl.col("theirs").str.len_chars() == 7)
    full = full.with_columns(agrees=pl.col("atc").list.contains(pl.col("theirs")))
    for products, least in ((full, 0.9), (full.filter("single"), 0.97)):
        print(f"Health Canada: {products['agrees'].sum():,} of {products.height:,} agree at seven characters")
        assert products["agrees"].mean() >= least
    listed_there = result.filter(is_listed(pl.col("theirs")))
    listed_here = pl.col("atc").list.eval(is_listed(pl.element())).list.any()
    print(f"Health Canada: {listed_there.height:,} products are in a listed class")
    assert listed_there.filter(~listed_here)["drug"].to_list() == []


def test_no_listed_product_of_the_fda_directory_slips_past(open_data):
    path = open_data / "fda-ndc-directory-2019/product.txt.gz"
    text = gzip.decompress(path.read_bytes()).decode("latin-1").encode()
    columns = ["PRODUCTNDC", "SUBSTANCENAME", "NONPROPRIETARYNAME"]
    holders = (
        pl.read_csv(text, separator="\t", quote_char=None, infer_schema=False, columns=columns)
        .filter(pl.any_horizontal(pl.col(columns[1:]).str.contains(LISTED_STEMS)))
        .rename({"PRODUCTNDC": "ndc"})
    )
    result = classified(holders, ndc_directory=path)
    print(f"FDA directory: {result.height:,} products hold a listed ingredient")
    assert result.height > 5000
    assert result.filter(~pl.col("atc").list.eval(is_listed(pl.element())).list.any()).is_empty()


def test_a_combinations_code_holds_known_ingredients():
    parts, codes = coded.combination_parts(), coded.combination_codes()
    unknown = parts.filter(~pl.col("name").is_in(names.entries()["name"].implode()))
    assert unknown.filter(~pl.col("name").str.contains(r"^[A-Z]\d\d"))["name"].to_list() == []
    held = dict(codes.group_by("combination").agg(pl.col("ingredient").sort().str.join(" ")).rows())
    expected = {
        "A10BD07": "A10BA02 A10BH01",
        "A10BD02": "A10BA02 A10BB",
        "S01ED51": "S01ED01",
        "N07BC51": "N07BC01",
        "A10BK03": None,
        "C05AA01": None,
        "R05FA02": None,
    }
    assert {code: held.get(code) for code in expected} == expected
