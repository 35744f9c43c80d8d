"""Where a classifier starts: at a ridge regression, with the codes that the regression explains worst."""

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.special import expit, logit
from torch import Tensor, nn

from toobert.inputs.histories import Histories
from toobert.inputs.timing import code_facts, patient_facts
from toobert.labels.calibration import regress
from toobert.labels.screening import hurdle, screened
from toobert.labels.study import Study
from toobert.network.key_codes import KeyCodes
from toobert.network.model import Classifier

SUMMARY_RIDGE, FACTS_RIDGE, COVARIATE_RIDGE = 400.0, 100.0, 10.0
# In standard errors of the gradient of a weight that every sample has.
LASSO = 0.15


@torch.no_grad()
def start_at_regression(
    network: Classifier, study: Study, rows: np.ndarray, histories: Histories, summaries: Tensor | None
) -> None:
    """`histories` are those of the `rows`, and so are the `summaries` of a reader that can forecast.

    A random head's first gradients would undo much of pretraining.
    """
    blocks: list[tuple[Tensor, Tensor, float]] = []
    if summaries is not None and network.probe:
        spread = summaries.std(0, correction=0).mean().item()
        blocks.append((network.probe.weight[0], summaries, SUMMARY_RIDGE * (spread + 1e-6) ** 2))
        nn.init.zeros_(network.output.weight)
        nn.init.zeros_(network.probe.bias)
    if network.fact_weights is not None:
        blocks.append((network.fact_weights, patient_facts(histories), FACTS_RIDGE))
    if network.background.weights is not None:
        blocks.append(
            (network.background.weights[:, 0], study.background.columns(histories), COVARIATE_RIDGE)
        )

    labels, weights = study.labels[rows], study.weights[rows] / study.weights[rows].mean()
    columns = np.column_stack([*(own for _, own, _ in blocks), np.ones(len(rows))])
    centre = np.append(columns[:, :-1].mean(0), 0)
    penalty = np.concatenate([*(np.full(len(target), ridge) for target, _, ridge in blocks), [0]])
    offset = np.full(len(rows), logit(np.average(labels, weights=weights)))
    fitted = regress(columns - centre, offset, labels, weights, penalty)
    slopes = torch.tensor(fitted[:-1]).split([len(target) for target, _, _ in blocks])
    for (target, _, _), own in zip(blocks, slopes, strict=False):
        target.copy_(own)
    network.output.bias.add_(float(fitted[-1] - fitted @ centre))

    if network.key_codes:
        risks = expit(offset + (columns - centre) @ fitted)
        # A patient's samples repeat each other's evidence, and nearly all evidence comes from the cases.
        repeats = labels.sum() / study.people(rows[labels == 1])
        variances = repeats * weights**2 * risks * (1 - risks)
        _choose(network.key_codes, histories, weights * (labels - risks), variances)


def _choose(key_codes: KeyCodes, histories: Histories, residuals: np.ndarray, variances: np.ndarray) -> None:
    row, code, _ = (column.numpy() for column in histories.distinct_codes)
    bounds, shape = (
        np.searchsorted(row, np.arange(len(histories) + 1)),
        (len(histories), len(key_codes.places)),
    )
    tables = (
        csr_array((fact, code, bounds), shape)
        for fact in code_facts(histories, key_codes.reads_time).numpy().T
    )
    statistics = np.max([screened(table, residuals, variances) for table in tables], axis=0)
    best = np.argsort(-statistics, kind="stable")[: key_codes.count]
    chosen = best[statistics[best] > hurdle(int(np.count_nonzero(statistics)))]
    key_codes.choose(torch.tensor(chosen), LASSO * float(variances.sum()) ** 0.5 / len(variances))
