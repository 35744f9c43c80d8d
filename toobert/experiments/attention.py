"""Where fine-tuned models look: one patient's heat maps, and numbers over many patients."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa
import torch
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from torch import Tensor

from ehrcommon.errors import UserError
from toobert.evaluation import figures
from toobert.evaluation.summary import rounded
from toobert.evaluation.wording import model_name
from toobert.experiments.output import decimal, title, write_figure, write_table
from toobert.experiments.workbench import NETWORKS, PRETRAINED, Workbench, chosen
from toobert.explain import read_patient
from toobert.inputs.histories import FIRST_CODE, Histories
from toobert.inputs.patients import encode
from toobert.network.model import Classifier, as_classified
from toobert.progress import in_parts

MEASURED_PATIENTS = 200
FARTHEST = 5
DISTANCES = (*map(str, range(FARTHEST)), f"{FARTHEST}+")
MEASURES = ("entropy", "inside_visit", *(f"distance_{label}" for label in DISTANCES[1:]), "cls")
UNIFORM = "uniform"
NOTE = (
    "Means over the heads of the first fold's model and over test patients. Entropy is 1 for uniform "
    "attention and 0 for a single token. Other columns share out a code's attention by distance in visits."
)

# Weights (heads, query, key), token ids and visit numbers.
Attention = tuple[Tensor, Tensor, Tensor]


def run(bench: Workbench, folder: Path, models: Sequence[str], patient_id: str | None) -> str:
    names, study, model = chosen(models or PRETRAINED, NETWORKS), bench.study, bench.settings.model

    def as_read(table: pa.Table) -> Histories:
        vocabulary = bench.cohort.vocabulary.for_model(model)
        return as_classified(encode(table, vocabulary, study.gives_risks, max_unknown=1), model)

    tested = as_read(study.labelled.take(study.test))
    rows = np.random.default_rng(bench.settings.seed).permutation(np.flatnonzero(tested.visit_counts))
    if not len(rows):
        raise UserError(f"{bench.cohort.path} has no test patient to measure attention on.")
    patients = [tested.select(row) for row in rows[:MEASURED_PATIENTS, None]]
    shown = (
        _typical(patients)
        if patient_id is None
        else as_read(read_patient(bench.cohort.path, patient_id)[-1:])
    )

    trained = zip(names, in_parts(names, bench.train), strict=True)
    encoders = {name: cast(Classifier, own.networks[0]).encoder for name, own in trained}
    measured = {
        name: np.mean([measure(*encoder.attention(patient)) for patient in patients], axis=0)
        for name, encoder in encoders.items()
    }
    measured[UNIFORM] = np.mean([_uniform(*encoders[names[0]].attention(one)) for one in patients], axis=0)

    maps = {name: encoder.attention(shown) for name, encoder in encoders.items()}
    write_figure(folder / "heat-maps", _heat_maps(maps, title(bench.cohort)))
    write_figure(folder / "attention", _distances(measured, title(bench.cohort)))
    numbers = [
        {"model": name, "head": head} | dict(zip(MEASURES, map(rounded, values), strict=True))
        for name, heads in measured.items()
        for head, values in enumerate(heads, 1)
    ]
    headings = ("Entropy", "Inside the visit", *(f"{label} away" for label in DISTANCES[1:]), "CLS")
    readable = [
        {"Model": model_name(name)} | dict(zip(headings, map(decimal, heads.mean(0)), strict=True))
        for name, heads in measured.items()
    ]
    return write_table(folder / "attention", bench, numbers, readable, NOTE)


def measure(weights: Tensor, tokens: Tensor, visits: Tensor) -> np.ndarray:
    """(heads, `MEASURES`), as means over the patient's codes. A SEP counts with the visit that it ends."""
    is_code = tokens >= FIRST_CODE
    weights = weights[:, is_code]
    entropy = torch.special.entr(weights).sum(2).mean(1) / np.log(len(tokens))
    distance = (visits[is_code, None] - visits).abs().clamp(max=FARTHEST).where(visits > 0, FARTHEST + 1)
    shares = torch.zeros(len(weights), FARTHEST + 2).index_add(1, distance.flatten(), weights.flatten(1))
    return torch.column_stack([entropy, shares / is_code.sum()]).numpy()


def _uniform(weights: Tensor, tokens: Tensor, visits: Tensor) -> np.ndarray:
    """What the lengths of histories and visits give by themselves."""
    return measure(torch.full_like(weights[:1], 1 / len(tokens)), tokens, visits)


def _typical(patients: list[Histories]) -> Histories:
    """Chosen by length, never by the look of the maps. Order shows only from three visits on."""
    ordered = [patient for patient in patients if len(patient.visit_sizes) >= 3] or patients
    return sorted(ordered, key=lambda patient: len(patient.codes))[len(ordered) // 2]


def _heat_maps(maps: dict[str, Attention], heading: str) -> Figure:
    weights, _, visits = next(iter(maps.values()))
    borders = visits.diff().nonzero().flatten().numpy() + 0.5
    figure = Figure(figsize=(max(5, 1.3 + 1.7 * len(maps)), 0.9 + 1.7 * len(weights)))
    grid = figure.subplots(len(weights), len(maps), squeeze=False)
    for column, (name, (heads, _, _)) in zip(grid.T, maps.items(), strict=True):
        column[0].set_title(model_name(name))
        for axes, head in zip(column, heads.numpy(), strict=True):
            scaled = (head - head.min()) / max(np.ptp(head), 1e-12)
            image = axes.imshow(scaled, norm=PowerNorm(0.5, 0, 1), cmap="magma", interpolation="none")
            for rule in (axes.hlines, axes.vlines):
                rule(
                    borders,
                    -0.5,
                    len(visits) - 0.5,
                    color="white",
                    linewidth=0.3,
                    alpha=0.7 if len(borders) < 10 else 0.25,
                )
            axes.set(xticks=borders, yticks=borders, xticklabels=[], yticklabels=[], frame_on=False)
            axes.tick_params(length=2, width=0.4, pad=0)
    for number, axes in enumerate(grid[:, 0], 1):
        axes.set_ylabel(f"Head {number}")
    figure.colorbar(image, ax=grid, shrink=0.4, label="Attention, scaled 0 to 1 in each head")
    figure.suptitle(f"One patient's attention: {heading}")
    figure.supxlabel("Rows attend to columns, oldest at top left. Ticks part the visits.", fontsize=9)
    return figure


def _distances(measured: dict[str, np.ndarray], heading: str) -> Figure:
    figure = Figure(figsize=(8, 3.2))
    figure.suptitle(f"Attention over test patients: {heading}")
    by_distance, by_entropy = figure.subplots(1, 2, width_ratios=(1.3, 1))
    for name, heads in measured.items():
        shares, dots = heads[:, 1:-1].mean(0), figures.line(name) | {"linestyle": "", "label": None}
        by_distance.plot(DISTANCES[:-1], shares[:-1], **figures.line(name))
        by_distance.plot(DISTANCES[-1:], shares[-1:], **dots)
        by_entropy.plot(heads[:, 0], [model_name(name)] * len(heads), **dots)
    by_distance.set(xlabel="Distance in visits", ylabel="Share of a code's attention", ylim=(0, None))
    by_distance.yaxis.set_major_formatter(figures.percent)
    by_distance.legend()
    by_entropy.set(xlabel="Entropy of each head")
    by_entropy.invert_yaxis()
    return figure
