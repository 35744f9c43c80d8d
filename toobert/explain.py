"""Which codes and visits moved one patient's score, as sampled Shapley values."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Column, Table
from rich.text import Text
from scipy.special import expit

from ehrcommon.cohort_format import read_manifest, read_table
from ehrcommon.errors import UserError
from toobert.evaluation.calibration import logits_of
from toobert.inputs.histories import PAD, Histories
from toobert.inputs.patients import encode
from toobert.runs import load_run

# An order costs one scoring for each player, so a long history gets fewer orders.
SCORINGS, FEWEST_ORDERS, MOST_ORDERS = 1024, 4, 32
SHOWN_CODES, SHOWN_VISITS = 12, 6


@dataclass(frozen=True)
class Explanation:
    """Effects are in log odds, largest first. Each table's sum leads from `empty_score` to `score`."""

    score: float
    empty_score: float
    is_risk: bool
    unread_codes: int
    codes: pa.Table  # code, description, visits, effect
    visits: pa.Table  # visit, date, codes, effect

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield f"Risk {self.score:.1%}." if self.is_risk else f"Score {self.score:.3f}. It is not a risk."
        if self.unread_codes:
            yield f"The model did not read {self.unread_codes:,} codes: too old, or not in its vocabulary."
        yield _rich_table(self.codes, SHOWN_CODES, "codes")
        yield _rich_table(self.visits, SHOWN_VISITS, "visits")
        yield f"Effects are in log odds, from the model's {self.empty_score:.3f} for an empty history."
        yield "They describe the model, not what causes disease."


def _rich_table(effects: pa.Table, shown: int, what: str) -> Table:
    columns = (
        Column(field.name.capitalize(), justify="left" if field.type == pa.string() else "right")
        for field in effects.schema
    )
    table = Table(*columns, title=f"The {what} that moved it most", title_justify="left")
    for row in effects[:shown].to_pylist():
        effect = row.pop("effect")
        table.add_row(*(Text(str(cell or "")) for cell in row.values()), f"{effect:+.2f}")
    if len(rest := effects["effect"][shown:]):
        table.add_row(f"{len(rest)} more", "", "", f"{pc.sum(rest).as_py():+.2f}")
    return table


def shapley_values(
    log_odds: Callable[[Histories], np.ndarray], patient: Histories, player: np.ndarray
) -> np.ndarray:
    """What each player adds as the history is rebuilt, averaged over random orders of the players.

    `player` numbers the group that each of the patient's codes comes and goes with. Leaving out one
    group at a time would miss those that stand in for each other, as a diagnosis and its drug do.
    Each order is also run backwards, which makes the estimate exact where players interact in pairs.
    """
    if not (players := len(np.unique(player))):
        return np.zeros(0)
    orders = np.clip(SCORINGS // players, FEWEST_ORDERS, MOST_ORDERS)
    forwards = np.random.default_rng(0).permuted(np.tile(np.arange(players), (orders // 2, 1)), axis=1)
    copies = patient.select(np.zeros(players + 1, dtype=np.int64))
    gains = []
    for joins_at in (*forwards, *(players - 1 - forwards)):
        is_kept = torch.from_numpy(joins_at[player] < np.arange(players + 1)[:, None])
        gains.append(np.diff(log_odds(copies.keep_codes(is_kept.flatten())))[joins_at])
    return np.mean(gains, axis=0)


def read_patient(cohort: Path, patient_id: str) -> pa.Table:
    read_manifest(cohort)
    row = read_table(cohort, "labelled").filter(pc.field("patient_id") == patient_id)
    if not len(row):
        raise UserError(f"{cohort} has no such patient in its task. ehrprep show says why one was left out.")
    return row


def explain_patient(run: str | PathLike[str], cohort: str | PathLike[str], patient_id: str) -> Explanation:
    model, row = load_run(Path(run)), read_patient(Path(cohort), patient_id)
    vocabulary = model.vocabulary
    # Cut first: otherwise older visits would slide into the model's view as codes are removed.
    patient = encode(row, vocabulary, model.has_horizon, max_unknown=1).recent(model.tokens_read)

    def with_effects(player: np.ndarray, **columns: object) -> pa.Table:
        effects = shapley_values(lambda histories: logits_of(model.scores(histories)), patient, player)
        return pa.table(columns | {"effect": effects}).take(np.argsort(-abs(effects), kind="stable"))

    ids, player, repeats = np.unique(patient.codes.numpy(), return_inverse=True, return_counts=True)
    descriptions = pa.array(vocabulary.descriptions, pa.string()).take(ids)
    codes = with_effects(
        player, code=pa.array(vocabulary.names).take(ids), description=descriptions, visits=repeats
    )

    recorded = pc.list_flatten(row["visit_codes"]).combine_chunks()
    is_read = (vocabulary.read_as(recorded.flatten()) != PAD).numpy()
    known = recorded.value_parent_indices().filter(is_read).unique().to_numpy()
    read = known[len(known) - len(patient.visit_sizes) :]
    dates = pc.list_flatten(row["visit_dates"]).take(read)
    visits = with_effects(
        patient.code_visit.numpy(), visit=read + 1, date=dates, codes=patient.visit_sizes.numpy()
    )

    score = model.scores(patient)[0]
    empty_score = expit(logits_of(score) - codes["effect"].to_numpy().sum())
    unread = len(is_read) - len(patient.codes)
    return Explanation(float(score), float(empty_score), model.gives_risks, unread, codes, visits)
