"""Which codes, visits and covariates moved one sample's score, as sampled Shapley values."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from scipy.special import expit
from torch import Tensor

from ehrcommon.cohort_format import SAMPLE_ORDER, read_table
from ehrcommon.errors import UserError
from ehrcommon.manifest import Manifest
from ehrcommon.tasks.wording import day
from toobert.evaluation.wording import CALIBRATION, LAST_RECORD, question
from toobert.inputs.histories import PAD, Histories
from toobert.inputs.patients import encode
from toobert.labels.calibration import logits_of
from toobert.use.explanation import Explanation
from toobert.use.model import Location, load_run
from toobert.use.rules import check_rules, early_ends

# An order costs one scoring for each player, so a long history gets fewer orders.
SCORINGS, FEWEST_ORDERS, MOST_ORDERS = 1024, 4, 32


def shapley_values(
    measured: Callable[[Histories], np.ndarray],
    patient: Histories,
    player: np.ndarray,
    widths: Sequence[int] = (),
) -> np.ndarray:
    """What each player adds as the history is rebuilt, averaged over random orders of the players.

    `player` numbers the group that each of the patient's codes comes and goes with. Leaving out one
    group at a time would miss those that stand in for each other, as a diagnosis and its drug do.
    Each order is also run backwards, which makes the estimate exact where players interact in pairs.

    The covariates, of `widths` columns each, are the last players. They join all before or all after
    the history, so their sum is the same however the codes are grouped.
    """
    groups = len(np.unique(player))
    if not (players := groups + len(widths)):
        return measured(patient)[:0]
    orders, random = np.clip(SCORINGS // players, FEWEST_ORDERS, MOST_ORDERS), np.random.default_rng(0)
    places = np.split(np.tile(np.arange(players), (orders // 2, 1)), [groups], axis=1)
    forwards = np.hstack([random.permuted(part, axis=1) for part in places])
    column_player = np.repeat(np.arange(groups, players), widths)
    joins_at = np.vstack([forwards, players - 1 - forwards])  # (orders, players)
    has_joined = torch.from_numpy(joins_at[:, None] < np.arange(players + 1)[:, None]).flatten(0, 1)

    def at_steps(joined: Tensor) -> np.ndarray:
        copies = patient.select(np.zeros(len(joined), dtype=np.int64))
        copies = replace(copies, covariates=copies.covariates * joined[:, column_player])
        return measured(copies.keep_codes(joined[:, player].flatten()))

    values = np.concatenate(list(map(at_steps, has_joined.split(2 * SCORINGS))))
    gains = np.diff(values.reshape(len(joins_at), players + 1, *values.shape[1:]), axis=1)
    return gains[np.arange(len(joins_at))[:, None], joins_at].mean(0)


def read_patient(cohort: Path, patient_id: str) -> pa.Table:
    """Their samples, the latest last."""
    rows = read_table(cohort, "labelled", patient_id=patient_id)
    if not len(rows):
        raise UserError(f"{cohort} has no such patient in its task. ehrprep show says why one was left out.")
    return rows.sort_by(SAMPLE_ORDER)


def _place_of(sample: int | None, rows: pa.Table) -> int:
    numbers = rows["sample"].to_pylist()
    if sample is not None and sample not in numbers:
        raise UserError(f"The patient has no sample {sample}. Their samples run from 0 to {numbers[-1]}.")
    return numbers.index(numbers[-1] if sample is None else sample)


def _largest_first(effects: np.ndarray, **columns: object) -> pa.Table:
    table = pa.table(columns | {"effect": effects[:, 0], "points": effects[:, 1]})
    return table.take(np.argsort(-abs(effects[:, 0]), kind="stable"))


def _value_text(value: str | float | None) -> str:
    return "missing" if value is None else value if isinstance(value, str) else f"{value:g}"


def explain_patient(
    run: Location, cohort: Location, patient_id: str, sample: int | None = None
) -> Explanation:
    """By default, of the patient's latest sample."""
    model, rows = load_run(run), read_patient(Path(cohort), str(patient_id))
    check_rules(Path(cohort), model)
    vocabulary, background, place = model.vocabulary, model.background, _place_of(sample, rows)
    row, baseline = (table.slice(place, 1) for table in (rows, background.read(Path(cohort), rows)))
    # Cut first: otherwise older visits would slide into the model's view as codes are removed.
    patient = encode(row, vocabulary, model.has_horizon, max_unknown=1).recent(model.tokens_read)
    patient = replace(patient, covariates=background.encode(baseline))

    def log_odds_and_percent(histories: Histories) -> np.ndarray:
        scores = model.scores(histories)
        return np.column_stack([logits_of(scores), 100 * scores])

    def effects_of(player: np.ndarray) -> list[np.ndarray]:
        """Those of the history, and those of the covariates."""
        widths = [covariate.width for covariate in background.covariates]
        effects = shapley_values(log_odds_and_percent, patient, player, widths)
        return np.split(effects, [len(effects) - len(widths)])

    ids, player, repeats = np.unique(patient.codes.numpy(), return_inverse=True, return_counts=True)
    of_codes, of_covariates = effects_of(player)
    descriptions = pa.array(vocabulary.descriptions, pa.string()).take(ids)
    codes = _largest_first(
        of_codes, code=pa.array(vocabulary.names).take(ids), description=descriptions, visits=repeats
    )
    names = [covariate.name for covariate in background.covariates]
    values = [_value_text(baseline[name][0].as_py()) for name in names]
    covariates = _largest_first(
        of_covariates, covariate=pa.array(names, pa.string()), value=pa.array(values, pa.string())
    )

    recorded = pc.list_flatten(row["visit_codes"]).combine_chunks()
    is_read = (vocabulary.read_as(recorded.flatten()) != PAD).numpy()
    known = recorded.value_parent_indices().filter(is_read).unique().to_numpy()
    read = known[len(known) - len(patient.visit_sizes) :]
    dates = pc.list_flatten(row["visit_dates"]).take(read)
    of_visits = effects_of(patient.code_visit.numpy())[0]
    visits = _largest_first(of_visits, visit=read + 1, date=dates, codes=patient.visit_sizes.numpy())

    score = model.scores(patient)[0]
    [person] = row.select(["age", "sex", "index_date"]).to_pylist()
    typical = model.provenance.typical if model.provenance and model.gives_risks else None
    warnings = [CALIBRATION[model.provenance.calibration]] if model.provenance and model.gives_risks else []
    warnings += [
        *[LAST_RECORD] * model.censored_at_last_record,
        *early_ends(Manifest.read(Path(cohort)), row["index_date"]),
    ]
    return Explanation(
        patient_id=str(patient_id),
        question=question(model.task) | {"index_date": day(person["index_date"])},
        **person,
        typical_risk=float(typical.of(row)[0]) if typical and person["age"] is not None else None,
        warnings=warnings,
        recorded={number + 1: codes for number, codes in enumerate(recorded.to_pylist())},
        score=float(score),
        empty_score=float(expit(logits_of(score) - of_codes[:, 0].sum() - of_covariates[:, 0].sum())),
        is_risk=model.gives_risks,
        unread_codes=len(is_read) - len(patient.codes),
        codes=codes,
        visits=visits,
        covariates=covariates,
        sample=row["sample"][0].as_py(),
        samples=len(rows),
        censored_at_last_record=model.censored_at_last_record,
    )
