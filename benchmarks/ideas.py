"""What each idea in the default model gains and costs. No test patient is scored here.

A model trains on the pretraining split's labels and stops on fold 0. The other four folds judge it.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from scipy.stats import ttest_1samp

from toobert.fitting import Fitted, Rivals
from toobert.inputs.cohort import load_cohort
from toobert.inputs.histories import PAD, Histories
from toobert.inputs.patients import encode
from toobert.inputs.vocabulary import Vocabulary
from toobert.labels.metrics import auc
from toobert.labels.study import Study
from toobert.network.inference import score
from toobert.settings import Settings
from toobert.training.finetuning import finetune
from toobert.training.pretraining import pretrain, untrained

FOLDS = 5
SHARES = (1.0, 0.1)
DEFAULTS, NO_PRETRAINING = "Defaults", "No pretraining"
VARIANTS: dict[str, dict[str, Any]] = {
    DEFAULTS: {},
    "No MLM": {"pretraining": {"mlm_weight": 0}},
    "No order": {"objective": "mlm"},
    "No forecasting": {"pretraining": {"forecast_weight": 0}},
    "No hidden codes": {"pretraining": {"hidden_weight": 0}},
    "No key codes": {"model": {"key_codes": 0}},
    "No time": {"model": {"time": False}},
    "No hierarchy": {"model": {"hierarchy": False}},
    # From random weights, the default damping of the embedding can keep a network from learning at all.
    NO_PRETRAINING: {"finetuning": {"embedding_epsilon": 1e-3}},
    "Wide": {"model": {"width": 96, "heads": 4}},
    "Deep": {"model": {"depth": 2}},
}

# Each row of the table: the variant that has the idea, and the one that lacks it.
IDEAS = {
    "MLM": (DEFAULTS, "No MLM"),
    "TOO": (DEFAULTS, "No order"),
    "Forecasting": (DEFAULTS, "No forecasting"),
    "Hidden codes": (DEFAULTS, "No hidden codes"),
    "Key codes": (DEFAULTS, "No key codes"),
    "Time, age and sex": (DEFAULTS, "No time"),
    "Parents": (DEFAULTS, "No hierarchy"),
    "Pretraining": (DEFAULTS, NO_PRETRAINING),
    "Width 96": ("Wide", DEFAULTS),
    "Depth 2": ("Deep", DEFAULTS),
}

Trial = dict[str, Any]


def trials(cohort: Path, variants: Sequence[str], seed: int = 0) -> Iterator[Trial]:
    """`seconds` is the processor time that `train` would take, with its five folds."""
    source = load_cohort(cohort)
    pretraining_seconds: dict[str, float] = {}
    with TemporaryDirectory() as folder:
        for variant in variants:
            settings = Settings(seed=seed).changed(**VARIANTS[variant])
            started = time.process_time()
            if variant == NO_PRETRAINING:
                model, seconds = (
                    untrained(source.vocabulary, settings.changed(pretraining={"forecast_weight": 0})),
                    0.0,
                )
            else:
                model = pretrain(source, settings, Path(folder))
                # A model that an earlier variant pretrained comes from its checkpoint, at no cost.
                seconds = pretraining_seconds.setdefault(str(model.curves), time.process_time() - started)
            for share in SHARES:
                study, started = _validation(cohort, share, seed), time.process_time()
                result = finetune(study, model, settings, Path(folder))
                finetuned = time.process_time()
                rivals = Rivals.fit(study, model.vocabulary, settings)
                blended = Fitted.of(study, settings, model, result, rivals).logits["toobert"]
                yield {
                    "cohort": cohort.name,
                    "seed": seed,
                    "variant": variant,
                    "share": share,
                    "transformer": _auc(study, result.logits.test[0]),
                    "toobert": _auc(study, blended.test[0]),
                    "seconds": seconds + FOLDS * (finetuned - started),
                    "rivals_seconds": FOLDS * (time.process_time() - finetuned),
                    "recoded": _auc(study, score(result.networks[0], _recoded(study, model.vocabulary))),
                }


def show(results: Sequence[Trial]) -> None:
    """Mean gains in AUC over cohorts and seeds, with 95% t intervals, and the change in processor time."""
    table = pl.DataFrame(results)
    print("| Idea | Measure | Labels | Runs | Gain | Time |\n|---|---|--:|--:|--:|--:|")
    for (share,), trials in table.group_by("share", maintain_order=True):
        base = trials.filter(variant=DEFAULTS)
        cost = base["rivals_seconds"] / base["seconds"]
        _row("The blend", "toobert", share, base["toobert"] - base["transformer"], cost)
        for idea, (having, lacking) in IDEAS.items():
            pairs = trials.filter(variant=having).join(trials.filter(variant=lacking), ["cohort", "seed"])
            cost = pairs["seconds"] / pairs["seconds_right"] - 1
            for name in ("transformer", "toobert", *["recoded"] * (idea == "Parents")):
                _row(idea, name, share, pairs[name] - pairs[f"{name}_right"], cost)


def _row(idea: str, name: str, share: float, gains: pl.Series, costs: pl.Series) -> None:
    if len(values := gains.drop_nulls().to_numpy()) > 1:
        low, high = ttest_1samp(values, 0).confidence_interval()
        gain = f"{values.mean():+.3f} ({low:+.3f} to {high:+.3f})"
        print(f"| {idea} | {name} | {share:.0%} | {len(values)} | {gain} | {costs.to_numpy().mean():+.0%} |")


def _validation(cohort: Path, share: float, seed: int) -> Study:
    study = Study.open(cohort, share=share, seed=seed)
    judges = study.fold > 0
    return replace(
        study, test=np.flatnonzero(judges), is_learned_from=study.is_learned_from & ~judges, folds=[0]
    )


def _recoded(study: Study, vocabulary: Vocabulary) -> Histories:
    """The judging patients, if every fifth token had an ending that the model has never seen."""
    names = [f"{token}?" if place % 5 == 0 else token for place, token in enumerate(vocabulary.tokens)]
    histories = encode(study.labelled.take(study.test), vocabulary, study.gives_risks)
    histories = histories.with_codes(vocabulary.read_as(pa.array(names))[histories.codes])
    return histories.keep_codes(histories.codes != PAD)


def _auc(study: Study, logits: np.ndarray) -> float | None:
    return auc(study.labels[study.test], logits, study.weights[study.test])
