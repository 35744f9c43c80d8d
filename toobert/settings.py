"""Every choice that shapes a run."""

import tomllib
from copy import copy
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ehrcommon.errors import UserError, invalid_fields

MAX_TOKENS = 2048


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def _setting(default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class ModelSettings(_Section):
    width: int = _setting(
        48,
        "The length of a token's vector. Lower the learning rates as you raise it.",
        ge=2,
        le=1024,
        multiple_of=2,
    )
    heads: int = _setting(2, "The number of attention heads. It must divide the width.", ge=1, le=32)
    depth: int = _setting(1, "The number of transformer layers.", ge=1, le=24)
    dropout: float = _setting(0.1, "The share of units that training drops at each step.", ge=0, le=0.9)
    history_limit: int = _setting(
        512, "The most tokens of a history that the encoder reads, the latest first.", ge=3, le=MAX_TOKENS
    )
    classifier_reads: Literal["visits", "tokens"] = _setting(
        "visits", "Whether the GRU reads one vector for each visit or for each token."
    )
    time: bool = _setting(True, "Whether the network reads age, sex and the time of each visit.")
    hierarchy: bool = _setting(True, "Whether a code shares weights with its parent codes.")
    repeats: bool = _setting(False, "Whether the encoder reads every occurrence of a code, or only the last.")
    wide_heads: bool = _setting(False, "Whether each head is as wide as the model, as in the paper.")
    normed_embedding: bool = _setting(
        False, "Whether embeddings start at N(0, 1) and pass a LayerNorm, as in the authors' code."
    )
    sums: bool = _setting(
        True, "Whether the summary of a history also reads sums over its codes. Forecasting needs this."
    )
    reader_width: int = _setting(32, "The width of the GRU.", ge=1, le=1024)
    key_codes: int = _setting(32, "The most codes in the classifier's causal attention.", ge=0, le=128)
    code_dropout: float = _setting(
        0.15, "The share of codes that forecasting and fine-tuning hide at each step.", ge=0, le=0.9
    )

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.width % self.heads and not self.wide_heads:
            raise ValueError("heads must divide width, unless wide_heads is true")
        return self

    @property
    def tokens_read(self) -> int:
        """Repeats that are left out do not count against `history_limit`."""
        return self.history_limit if self.repeats else MAX_TOKENS

    def fits(self, other: "ModelSettings") -> bool:
        """Whether the two networks can share weights."""
        shape = {"width", "heads", "depth", "wide_heads", "normed_embedding", "sums", "reader_width"}
        return self.model_dump(include=shape) == other.model_dump(include=shape)


class Schedule(_Section):
    """The defaults are fine-tuning's."""

    epochs: int = _setting(4, "The most passes over the training data.", ge=1)
    patience: int = _setting(6, "Training stops after this many epochs without a lower held-out loss.", ge=1)
    batch_size: int = _setting(256, "The number of samples in a step.", ge=1)
    min_steps: int = _setting(
        32,
        "A small cohort gets smaller batches, down to 8 samples, so that an epoch has this many steps.",
        ge=1,
    )
    learning_rate: float = _setting(1e-2, "Adam's highest learning rate.", gt=0, le=1)
    anneal: bool = _setting(
        True, "Whether the rate rises over the first 5% of the steps and then falls to zero."
    )
    layer_decay: float = _setting(
        0.9, "Each layer learns at this share of the rate of the layer above it.", gt=0, le=1
    )
    weight_decay: float = _setting(1.0, "How strongly each step draws the weights towards zero.", ge=0, le=10)
    decay_steps: int = _setting(
        48,
        "If an epoch has more steps than this, weight decay is lowered in proportion, because a larger "
        "cohort needs less of it. With 0 it is never lowered.",
        ge=0,
    )
    decoupled_weight_decay: bool = _setting(True, "Whether the optimiser is AdamW or Adam.")
    embedding_epsilon: float = _setting(
        1e-2,
        "Adam's epsilon for the code embeddings. A large value slows the learning of rare codes, by which a "
        "model could learn patients by heart.",
        gt=0,
        le=1,
    )


class Finetuning(Schedule):
    pretrained_rate_share: float = _setting(
        0.15, "A network that was pretrained to forecast learns at this share of the rate.", gt=0, le=1
    )
    fold_epochs: int = _setting(
        1,
        "The epochs for which each fold goes on from the network that the folds share. With 0, each fold is "
        "trained from the start.",
        ge=0,
    )
    hazards: bool = _setting(
        True,
        "Whether the model learns when the outcome comes, and learns from censored samples. Without this it "
        "gives only the longest horizon.",
    )


def _as_in_schedule(name: str, default: float) -> Any:
    """The same meaning and limits, with another default."""
    field = copy(Schedule.model_fields[name])
    field.default = default
    return field


class Pretraining(Schedule):
    epochs: int = _as_in_schedule("epochs", 8)
    learning_rate: float = _as_in_schedule("learning_rate", 6e-3)
    layer_decay: float = _as_in_schedule("layer_decay", 1.0)
    weight_decay: float = _as_in_schedule("weight_decay", 0.1)
    decay_steps: int = _as_in_schedule("decay_steps", 0)
    embedding_epsilon: float = _as_in_schedule("embedding_epsilon", 1e-3)
    length_limit: int | None = _setting(
        None,
        "The most tokens in a window that is masked or swapped. If it is not set, 70% of the records fit.",
        ge=3,
        le=MAX_TOKENS,
    )
    swap_rate: float = _setting(0.5, "The share of a window's codes or visits that are swapped.", gt=0, le=1)
    mlm_weight: float = _setting(1.0, "The weight of the loss for masked codes (MLM).", ge=0)
    order_weight: float = _setting(1.0, "The weight of the loss for trajectory order (TOO).", ge=0)
    rescale_order: bool = _setting(
        False,
        "Whether each step scales the order loss to its weight times the MLM loss, as the authors do.",
    )
    forecast_weight: float = _setting(16.0, "The weight of the forecasting loss for each event.", ge=0)
    hidden_weight: float = _setting(
        2.0, "In forecasting, naming a hidden code counts as much as this many events.", ge=0
    )


class Settings(_Section):
    seed: int = _setting(0, "The same seed gives the same model.", ge=0, lt=2**32)
    device: Literal["auto", "cpu", "cuda"] = _setting(
        "auto", "Where the network trains. `auto` prefers CUDA."
    )
    objective: Literal["auto", "mlm", "rcs", "ccs", "rvs", "cvs"] = _setting(
        "auto", "How pretraining swaps codes or visits. `auto` is `ccs`, or `rvs` for very long records."
    )
    labels: Literal["all", "finetune"] = _setting(
        "all", "Whether models learn from the labels of the `pretrain` split as well as the `finetune` split."
    )
    cross_validate: bool | Literal["auto"] = _setting(
        "auto",
        "Whether `train` evaluates on all patients. `auto` does so under 300 outcomes, unless the test split "
        "is a later period.",
    )
    terms: bool = _setting(True, "Whether a logistic regression by forward selection joins the blend.")
    blend_baselines: bool = _setting(
        True,
        "Whether logistic regression and gradient boosting join the blend. They are reported either way.",
    )
    model: ModelSettings = ModelSettings()
    pretraining: Pretraining = Pretraining()
    finetuning: Finetuning = Finetuning()

    @property
    def forecasts(self) -> bool:
        return self.pretraining.forecast_weight > 0 and self.model.sums

    def changed(self, /, **changes: Any) -> "Settings":
        """Sections merge field by field. None changes nothing."""
        try:
            return Settings.model_validate(merged(self.model_dump(), changes))
        except ValidationError as error:
            raise invalid_fields("A setting", error) from None


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for name, value in changes.items():
        if isinstance(value, dict) and isinstance(base.get(name), dict):
            result[name] = merged(base[name], value)
        elif value is not None:
            result[name] = value
    return result


PLAIN_CODES = {"time": False, "hierarchy": False, "repeats": True}
# Runs of format 3 did without these parts.
FORMAT_3_PARTS: dict[str, Any] = {"model": {"key_codes": 0}, "pretraining": {"hidden_weight": 0}}
# The paper has none of these either, and neither had runs of formats 1 and 2.
PAPERS_PARTS = merged(
    FORMAT_3_PARTS,
    {
        "blend_baselines": False,
        "model": {"wide_heads": True, "sums": False, "reader_width": 64, "code_dropout": 0},
        "pretraining": {"forecast_weight": 0},
        "finetuning": {"fold_epochs": 0, "hazards": False},
    },
)
_PAPER_OPTIMISER = {
    "anneal": False,
    "weight_decay": 0.015,
    "decay_steps": 0,
    "embedding_epsilon": 1e-8,
    "min_steps": 1,
    "decoupled_weight_decay": False,
    "patience": 5,
    "epochs": 50,
}
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": merged(
        PAPERS_PARTS,
        {
            "objective": "rvs",
            "labels": "finetune",
            "cross_validate": False,
            "terms": False,
            "model": {
                "width": 36,
                "heads": 5,
                "normed_embedding": True,
                "history_limit": 200,
                "classifier_reads": "tokens",
                **PLAIN_CODES,
            },
            "pretraining": _PAPER_OPTIMISER
            | {"learning_rate": 7e-5, "batch_size": 128, "order_weight": 0.5, "rescale_order": True},
            "finetuning": _PAPER_OPTIMISER | {"learning_rate": 6e-5, "batch_size": 64, "weight_decay": 0},
        },
    ),
}


def resolve_settings(
    preset: str | None = None, file: str | Path | None = None, base: Settings | None = None, **changes: Any
) -> Settings:
    """`changes` override the TOML `file`, which overrides the preset, which overrides `base`."""
    if preset is not None and preset not in PRESETS:
        raise UserError(f"There is no preset {preset!r}. Choose from {', '.join(PRESETS)}.")
    settings = (base or Settings()).changed(**PRESETS[preset or "default"])
    if file is not None:
        try:
            settings = settings.changed(**tomllib.loads(Path(file).read_text(encoding="utf-8-sig")))
        except ValueError as error:
            raise UserError(f"{file} is not valid TOML: {error}") from None
    return settings.changed(**changes)
