"""The prescriptions table: several orders for each drug of a stay, with their carriers and flushes."""

from datetime import timedelta
from functools import cache

import numpy as np
import polars as pl

from ehrprep.simulate.catalogue import Catalogue, read_table
from ehrprep.simulate.records import Records

# A drug comes in three strengths from eight makers each, under up to four spellings.
STRENGTHS, MAKERS = 3, 8
PRODUCTS_PER_DRUG = STRENGTHS * MAKERS
PROVIDERS = 2_000
HOUR = timedelta(hours=1)
FORMS = {
    "PO": ("Tablet", "TAB"),
    "SL": ("Sublingual Tablet", "TAB"),
    "IV": ("Vial", "VIAL"),
    "IM": ("Syringe", "SYR"),
    "SC": ("Syringe", "SYR"),
    "PR": ("Suppository", "SUPP"),
    "TD": ("Patch", "PTCH"),
    "TP": ("Tube", "TUBE"),
    "IH": ("Inhaler", "INH"),
}
BASES = ("0.9% Sodium Chloride", "5% Dextrose", "Iso-Osmotic Dextrose", "Sterile Water", "Bag", "Vial", "NS")
FLUSHES = ("Sodium Chloride 0.9%  Flush", "Heparin Flush (10 units/ml)")
UNMAPPABLE = ('Gauze 2" wide, sterile', "Study Drug", "Patient's Own Med", "*NF* Non-Formulary")
COLUMNS = (
    "drug_type drug formulary_drug_cd gsn ndc prod_strength form_rx dose_val_rx dose_unit_rx form_val_disp "
    "form_unit_disp doses_per_24_hrs route"
)


def as_time(days: pl.Expr) -> pl.Expr:
    return pl.from_epoch((days * 24 * 60).floor().cast(pl.Int64) * 60)


def providers(numbers: np.ndarray) -> pl.Series:
    """An id such as P48K2X for each number."""
    names = [
        f"P{number * 7919 % 100:02}{np.base_repr(1296 + number * 22, 36)}" for number in range(PROVIDERS)
    ]
    return pl.Series(names).gather(numbers % PROVIDERS)


def prescriptions(
    records: Records, stays: pl.DataFrame, catalogue: Catalogue, rng: np.random.Generator
) -> pl.DataFrame:
    products = _products()
    drugs = products.gather_every(PRODUCTS_PER_DRUG).with_row_index("row")

    def rows_of(names: tuple[str, ...]) -> np.ndarray:
        return drugs.filter(pl.col("drug").is_in(names))["row"].to_numpy()

    events = records.events.filter(catalogue.is_drug[records.events["code"].to_numpy()])
    drug_of_code = catalogue.codes.join(drugs, on="atc", how="left", maintain_order="left")["row"]
    flushed = np.flatnonzero(rng.random(stays.height) < 0.9)
    odd = np.flatnonzero(rng.random(stays.height) < 0.15)
    visit = np.concatenate([events["visit"], flushed, odd])
    drug = np.concatenate(
        [
            drug_of_code.gather(events["code"]),
            rng.choice(rows_of(FLUSHES), len(flushed), p=[0.9, 0.1]),
            rng.choice(rows_of(UNMAPPABLE), len(odd)),
        ]
    ).astype(np.int64)

    length = stays["stay"].to_numpy()
    order = np.repeat(np.arange(len(visit)), 1 + rng.poisson(0.415 * np.sqrt(length[visit])))
    order = order[np.argsort(visit[order] + 0.99 * rng.random(len(order)))]
    visit, drug, count = visit[order], drug[order], len(order)
    begins = length[visit] * rng.random(count) ** 2
    ends = np.minimum(begins + rng.exponential(3, count), length[visit])
    sequence = pl.col("steps").cum_sum().over("subject_id")
    orders = (
        stays.select("subject_id", "hadm_id", "day")[visit]
        .with_columns(steps=rng.integers(1, 12, count), begins=begins, ends=ends)
        .with_columns(poe_seq=sequence)
        .select(
            "subject_id",
            "hadm_id",
            pharmacy_id=rng.integers(100_000_000, size=count),
            poe_id=pl.format("{}-{}", "subject_id", "poe_seq"),
            poe_seq="poe_seq",
            order_provider_id=providers(visit * 31 + rng.integers(4, size=count)),
            starttime=as_time(pl.col("day") + pl.col("begins")).dt.truncate("1h") + HOUR,
            stoptime=as_time(pl.col("day") + pl.col("ends")).dt.truncate("1h") + HOUR,
        )
    )

    # Most infusions have a second row, for the fluid that carries them.
    carried = (drugs["route"] == "IV").to_numpy()[drug] & (rng.random(count) < 0.7)
    row = np.repeat(np.arange(count), 1 + carried)
    is_base = np.diff(row, prepend=-1) == 0
    drug = np.where(is_base, rows_of(BASES)[drug[row] % len(BASES)], drug[row])
    variant = np.minimum(rng.geometric(0.35, len(row)), PRODUCTS_PER_DRUG) - 1
    return orders[row].hstack(products.select(COLUMNS.split())[drug * PRODUCTS_PER_DRUG + variant])


@cache
def _products() -> pl.DataFrame:
    """Each drug's products, the most used first. NDCs start with 00000, to match no real product."""
    others = pl.DataFrame({"name": BASES + FLUSHES + UNMAPPABLE}).with_columns(
        route=pl.when(pl.col("name").is_in(UNMAPPABLE)).then(pl.lit("PO")).otherwise(pl.lit("IV")),
        strength=pl.lit("50"),
        unit=pl.lit("mL"),
    )
    drugs = pl.concat([read_table("drugs.csv"), others], how="diagonal").with_row_index("row")
    products = drugs.join(pl.DataFrame({"variant": range(PRODUCTS_PER_DRUG)}), how="cross").sort(
        "row", "variant"
    )
    name, variant, route, unit = pl.col("name"), pl.col("variant"), pl.col("route"), pl.col("unit")
    is_drug, is_base = pl.col("atc").is_not_null(), name.is_in(BASES)
    # Doubling aspirin's dose would change its class.
    multiple = pl.when(name == "Aspirin").then(1).otherwise(2 ** (variant % STRENGTHS))
    dose = (pl.col("strength").cast(pl.Float64) * multiple).cast(pl.String).str.strip_suffix(".0")
    form = route.replace_strict({key: value[0] for key, value in FORMS.items()}, default="Bottle")
    number = (pl.col("row") * PRODUCTS_PER_DRUG + variant) * 7919
    return products.select(
        "atc",
        drug_type=pl.when(is_base).then(pl.lit("BASE")).otherwise(pl.lit("MAIN")),
        drug=pl.when(is_drug & (variant % 4 == 2))
        .then(pl.coalesce(pl.format("{} ({})", name, "brand"), name))
        .when(is_drug & (variant == 7))
        .then(name.str.to_uppercase())
        .when(is_drug & (variant == 11))
        .then(pl.coalesce("brand", name))
        .otherwise(name),
        formulary_drug_cd=name.str.replace_all(r"\W", "").str.head(4).str.to_uppercase() + dose,
        gsn=pl.when(~is_base).then(((pl.col("row") * 409 + multiple) % 80_000).cast(pl.String).str.zfill(6)),
        ndc=pl.when(is_drug & (variant != 5))
        .then((number % 1_000_000).cast(pl.String).str.zfill(11))
        .otherwise(pl.lit("0")),
        prod_strength=pl.format("{} {} {}", dose, unit, form),
        form_rx=pl.lit(None, pl.String),
        dose_val_rx=dose,
        dose_unit_rx=unit,
        form_val_disp=pl.lit("1"),
        form_unit_disp=route.replace_strict({key: value[1] for key, value in FORMS.items()}, default="BTL"),
        doses_per_24_hrs=pl.when(~is_base & (variant % 5 != 1)).then(1 + (pl.col("row") + variant) % 3),
        route=pl.when((route == "PO") & (variant % 2 == 0)).then(pl.lit("PO/NG")).otherwise(route),
    )
