"""The Prescribed Drug Register: one row for each dispensing."""

import numpy as np
import polars as pl

from ehrprep.simulate.catalogue import Catalogue
from ehrprep.simulate.draws import as_date
from ehrprep.simulate.mdc_format import WINDOW_DAYS, last_days
from ehrprep.simulate.records import Records
from ehrprep.simulate.risk import PLANTED

DISPENSINGS = (1, 1, 1, 2, 2, 3)
PACKAGES = (1.0,) * 85 + (2.0,) * 8 + (3.0,) * 4 + (0.14, 0.28, 0.5)
RETURNED = 0.002
NOT_A_DRUG = 0.004


def drug_register(records: Records, catalogue: Catalogue, rng: np.random.Generator) -> pl.DataFrame:
    """Returns and goods that are not drugs are rows of their own, so the clean record stays as it was."""
    visit, code = records.events.to_numpy().T
    drugs = np.flatnonzero(catalogue.is_drug[code])
    event = np.repeat(drugs, rng.choice(DISPENSINGS, len(drugs)))
    visit, code = visit[event], code[event]
    opened = records.visits["day"].to_numpy()[visit]
    # A planted drug is first dispensed on the day that its risk is dated.
    on_opening = np.isin(code, [catalogue.row(name) for name in PLANTED]) & (np.diff(event, prepend=-1) > 0)
    delay = ~on_opening * rng.integers(WINDOW_DAYS[0], size=len(visit))
    rows = pl.DataFrame(
        {
            "LopNr": records.people["id"].gather(records.visits["patient"]).gather(visit),
            "code": code,
            "day": opened + delay,
            "prescribed": opened,
            "ANTAL": rng.choice(PACKAGES, len(event)),
        }
    ).filter(opened + delay <= last_days(records)[visit])
    fate = rng.random(rows.height)
    returned = rows.filter(fate < RETURNED, pl.col("day") > pl.col("prescribed") + 7)
    stoma_bags = rows.filter(fate > 1 - NOT_A_DRUG).with_columns(
        code=pl.lit(catalogue.codes.height, pl.Int64)
    )
    rows = pl.concat(
        [rows, returned.with_columns(pl.col("day") - 3), returned.with_columns(-pl.col("ANTAL")), stoma_bags]
    )
    atc = pl.concat([catalogue.codes["atc"], pl.Series(["Y92AB00"])])
    return rows.select(
        "LopNr",
        AR=as_date(pl.col("day")).dt.year(),
        ATC=atc.gather(rows["code"]),
        EDATUM=as_date(pl.col("day")),
        FDATUM=as_date(pl.col("prescribed")),
        ANTAL="ANTAL",
    )
