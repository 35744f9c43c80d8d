"""Pretraining on the pretrain split: masked codes, order and forecasting."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ehrcommon.errors import UserError
from toobert.devices import choose_device, rank_and_processes, seeded
from toobert.inputs.cohort import Cohort
from toobert.inputs.histories import Histories, batches_by_length
from toobert.inputs.vocabulary import Vocabulary
from toobert.objectives.masking import Masked, mask_codes
from toobert.objectives.pretrainer import Cut, Losses, Pretrainer
from toobert.objectives.swaps import Swapped, Swapper
from toobert.progress import console, part
from toobert.settings import MAX_TOKENS, Pretraining, Settings
from toobert.training.checkpoints import checkpoint_path
from toobert.training.loop import Curve, Job, Rows, best_epoch, fit
from toobert.training.survey import Survey
from toobert.training.transfer import carry

LIMIT_QUANTILE = 0.7
# Code swaps teach more, but their cost grows with the square of a window's length.
LONGEST_FOR_CODE_SWAPS = 512
# A tenth of the patients, unless that is too few to judge by, or more than it takes.
MIN_MONITORED, MAX_MONITORED = 20, 10_000
# Beside forecasting, this share of the batches also masks and swaps one history in so many.
MASKING_SHARE, MOMENTS_A_WINDOW = 0.5, 8
NO_FOLLOW_UP = (
    "Pretraining goes without forecasting: too few of the cohort's patients are followed to a known end. "
    "If the source does not say when it ends, build the cohort with --follow-up-end."
)

Batch = tuple[Masked | None, Swapped | None, Cut | None]


@dataclass(frozen=True, eq=False)
class Pretrained:
    network: Pretrainer
    vocabulary: Vocabulary
    settings: Settings
    curves: Curve
    origins: Sequence[dict[str, Any]] = ()  # of the cohorts that it was pretrained on

    @property
    def order_accuracy(self) -> float | None:
        """On the monitoring patients, at the epoch that was kept."""
        return best_epoch(self.curves).get("order_accuracy") if self.curves else None

    def carried_to(self, vocabulary: Vocabulary, settings: Settings) -> "Pretrained":
        target = untrained(vocabulary, settings)
        self.copy_into(target)
        return replace(target, curves=self.curves, origins=self.origins)

    def copy_into(self, target: "Pretrained") -> None:
        if not self.settings.model.fits(target.settings.model):
            raise UserError("A pretrained model's width, heads and depth cannot be changed, nor its preset.")
        carry(self.network, self.vocabulary, target.network, target.vocabulary)


@dataclass(frozen=True)
class Examples:
    """Draws a window for each patient, and from it one masked and one possibly swapped copy."""

    limit: int
    tokens: int
    swapper: Swapper | None

    def draw(self, histories: Histories) -> tuple[Masked, Swapped | None]:
        windows = histories.random_window(self.limit)
        return mask_codes(windows, self.tokens), self.swapper.examples(windows) if self.swapper else None


def untrained(vocabulary: Vocabulary, settings: Settings) -> Pretrained:
    vocabulary = vocabulary.for_model(settings.model)
    with seeded(settings.seed):
        return Pretrained(
            Pretrainer(vocabulary, settings.model, settings.forecasts).eval(), vocabulary, settings, []
        )


@part(title="Reading the records")
def pretrain(cohort: Cohort, settings: Settings, work: Path, start: Pretrained | None = None) -> Pretrained:
    """Checkpoints go to `work`: a job that was finished there is loaded, and one that was killed goes on."""
    device, histories = choose_device(settings.device), cohort.pretraining()
    settings = settings.changed(objective=objective_for(histories, settings))
    survey = _survey(cohort, settings)
    settings = settings if survey else settings.changed(pretraining={"forecast_weight": 0})
    model = untrained(cohort.vocabulary, settings)
    network = model.network
    network.code_head.start_at_frequencies(histories.codes)
    if survey and network.forecast:
        network.forecast.start_at_rates(survey.seen, survey.futures)
    if start is not None:
        start.copy_into(model)
    checkpoint = checkpoint_path(
        work,
        (settings.seed, settings.objective, settings.model, settings.pretraining),
        (device.type, rank_and_processes()[1]),
        model.vocabulary.lineage,
        *histories.tensors,
        *(survey.records.tensors if survey else ()),
        *network.state_dict().values(),
    )
    job = pretraining_job(histories, len(cohort.vocabulary), settings, survey)
    curve = fit(network.to(device), job, checkpoint)
    curves = [{"model": "toobert", "stage": "pretraining", "fold": None} | epoch for epoch in curve]
    return replace(model, curves=curves, origins=[*(start.origins if start else ()), cohort.origin])


def length_limit(histories: Histories, schedule: Pretraining) -> int:
    quantile = histories.lengths.kthvalue(math.ceil(LIMIT_QUANTILE * len(histories))).values
    return schedule.length_limit or min(int(quantile), MAX_TOKENS)


def objective_for(histories: Histories, settings: Settings) -> str:
    if settings.objective != "auto":
        return settings.objective
    return "ccs" if length_limit(histories, settings.pretraining) <= LONGEST_FOR_CODE_SWAPS else "rvs"


def _survey(cohort: Cohort, settings: Settings) -> Survey | None:
    if not settings.forecasts:
        return None
    records = cohort.records("pretrain")
    if records and (survey := Survey.of(records, len(cohort.vocabulary), settings.seed)):
        return survey
    console.print(NO_FOLLOW_UP)
    return None


def pretraining_job(
    histories: Histories, tokens: int, settings: Settings, survey: Survey | None = None
) -> Job:
    """With a `survey`, an epoch's rows are moments in whole records, and otherwise patients."""
    schedule, objective = settings.pretraining, objective_for(histories, settings)
    limit = length_limit(histories, schedule)
    training, monitored = _set_aside(len(survey.records if survey else histories), settings.seed)
    ordered = histories if survey else histories.select(training)
    swapper = Swapper.for_objective(objective, schedule.swap_rate, ordered, tokens)
    examples = Examples(limit, tokens, swapper)

    def batches_of(patients: Tensor, masking_share: float) -> tuple[Tensor, Callable[[Tensor], Batch]]:
        """The rows' lengths, and the examples of any of them."""
        if not survey:
            own = histories.select(patients)
            return own.lengths.clamp(max=limit), lambda rows: (*examples.draw(own.select(rows)), None)
        records, moments = survey.records, survey.moments(patients)

        def batch(rows: Tensor) -> Batch:
            cut = records.cut(moments.select(rows))
            some = cut[0].visit_counts.nonzero().flatten()[::MOMENTS_A_WINDOW]
            if not (len(some) and (schedule.mlm_weight or swapper) and torch.rand(()) < masking_share):
                return None, None, cut
            return *examples.draw(cut[0].select(some)), cut

        return records.lengths(moments), batch

    def weighted(losses: Losses) -> Tensor:
        order = losses.order_loss
        if schedule.rescale_order:
            order = order * (losses.mlm_loss / order.clamp(min=1e-8)).detach()
        forecast = losses.forecast_loss + schedule.hidden_weight * losses.hidden_loss
        return (
            schedule.mlm_weight * losses.mlm_loss
            + schedule.order_weight * order
            + schedule.forecast_weight * forecast / (survey.events_a_moment if survey else 1)
        )

    def epoch() -> Rows:
        lengths, batch = batches_of(own_share(training), MASKING_SHARE)
        return Rows(lengths, lambda network, rows: weighted(network(*batch(rows))))

    def measure(network: nn.Module) -> dict[str, float | None]:
        (sums, counts), (lengths, batch) = (
            torch.zeros(2, len(Losses._fields), dtype=torch.float64),
            batches_of(monitored, 1),
        )
        for rows in batches_by_length(lengths, len(lengths) // 256 + 1, shuffle=False):
            masked, swapped, cut = batch(rows)
            ordered = len(swapped.labels) if swapped else 0
            sizes = torch.tensor(
                [len(masked.targets) if masked else 0, ordered, ordered, len(rows), len(rows)]
            )
            sums += torch.stack(network(masked, swapped, cut)).cpu() * sizes
            counts += sizes
        means = Losses(*(sums / counts.clamp(min=1)))
        found: dict[str, float | None] = {
            "held_out_loss": weighted(means).item(),
            "mlm_loss": means.mlm_loss.item(),
        }
        if swapper:
            found["order_accuracy"] = means.order_accuracy.item() if counts[2] else None
        return found | ({"forecast_loss": means.forecast_loss.item()} if survey else {})

    return Job("Pretraining", epoch, measure if len(monitored) else None, schedule, (settings.seed,))


def _set_aside(patients: int, seed: int) -> tuple[Tensor, Tensor]:
    count = min(patients // 10, MAX_MONITORED)
    count = count if count >= MIN_MONITORED else 0
    with seeded(seed):
        rows = torch.randperm(patients)
    return rows[count:], rows[:count]


def own_share(patients: Tensor) -> Tensor:
    """Processes must take equally many steps, so the last shares wrap around to the first patients."""
    rank, processes = rank_and_processes()
    return patients[(torch.arange(math.ceil(len(patients) / processes)) * processes + rank) % len(patients)]
