"""The long tail of a record: codes that carry no risk, but have company and an order to learn."""

import numpy as np
import polars as pl

from ehrprep.simulate.catalogue import Catalogue
from ehrprep.simulate.courses import Setting

RECURS = 0.25
# A diagnosis progresses to the next rarer one of its chapter, and never back.
PROGRESSES = 0.3
TREATED = 0.25
REFILLED = 0.6


def minor_events(
    visits: pl.DataFrame, catalogue: Catalogue, setting: Setting, rng: np.random.Generator
) -> pl.DataFrame:
    """Rows of visit and code, some twice. Every visit gets a diagnosis."""
    codes = catalogue.codes
    weight, is_drug = codes["weight"].to_numpy(), catalogue.is_drug
    has_next = visits.select(~pl.col("patient").is_last_distinct()).to_series().to_numpy()
    following = pl.int_range(pl.len()) + (pl.col("chapter") == pl.col("chapter").shift(-1)).fill_null(False)
    successor = codes.select(following).to_series().to_numpy()
    treatment = _draw(weight * is_drug, codes.height, np.random.default_rng(0))

    def episodes(counts: np.ndarray, weights: np.ndarray, recurs: float, progresses: float) -> np.ndarray:
        visit = np.repeat(np.arange(visits.height), counts)
        generations = [np.stack([visit, _draw(weights, len(visit), rng)])]
        while generations[-1].size:
            visit, code = generations[-1]
            fate = rng.random(len(visit))
            goes_on = has_next[visit] & (fate < recurs + progresses)
            code = np.where(fate < recurs, code, successor[code])
            generations.append(np.stack([visit[goes_on] + 1, code[goes_on]]))
        return np.hstack(generations)

    new_diagnoses = 1 + rng.poisson(setting.minor_diagnoses_per_visit - 1, visits.height)
    diagnoses = episodes(new_diagnoses, weight * ~is_drug, RECURS, PROGRESSES)
    treated = diagnoses[:, rng.random(diagnoses.shape[1]) < TREATED]
    new_drugs = rng.poisson(setting.minor_drugs_per_visit, visits.height)
    drugs = np.hstack(
        [[treated[0], treatment[treated[1]]], episodes(new_drugs, weight * is_drug, REFILLED, 0)]
    )
    visit, code = np.hstack([diagnoses, drugs[:, visits["records_drugs"].to_numpy()[drugs[0]]]])
    return pl.DataFrame({"visit": visit, "code": code})


def _draw(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(len(weights), count, p=weights / weights.sum())
