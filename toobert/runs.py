"""The folders that training writes. A fine-tuned run also holds its pretrained model."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel, ValidationError
from torch import Tensor, nn

from ehrcommon.errors import UserError
from toobert.baselines.features import Features
from toobert.baselines.stored import Baselines
from toobert.blending import blended
from toobert.devices import seeded
from toobert.inputs.background import NO_BACKGROUND, Background
from toobert.inputs.histories import Histories
from toobert.inputs.vocabulary import Vocabulary
from toobert.labels.calibration import Calibration
from toobert.network.inference import Scores, score_folds
from toobert.network.model import Classifier
from toobert.settings import FORMAT_3_PARTS, MAX_TOKENS, PAPERS_PARTS, PLAIN_CODES, Settings, merged
from toobert.spare_cores import on_spare_cores
from toobert.terms.formula import Term, log_odds
from toobert.training.checkpoints import digest, load_tensors, prefixed, save_tensors, under
from toobert.training.pretraining import Pretrained, untrained

FORMAT_VERSION = 4
FEWEST_TO_OVERLAP = 2000
RECORD, PRETRAINED, FOLDS = "run.json", "pretrained.safetensors", "folds.safetensors"


class Versioned(BaseModel):
    format_version: int = FORMAT_VERSION


class Record(Versioned):
    """The content of run.json."""

    release: str = version("ehrprep")
    settings: Settings
    task: dict[str, Any] | None = None
    gives_risks: bool = False
    calibrations: list[Calibration] = []
    network_share: float = 1.0
    baseline_shares: dict[str, float] = {}
    horizons: list[str] = []
    intervals: int = 0  # of the classifiers' hazards
    terms: list[list[Term]] = []
    background: Background = NO_BACKGROUND
    censored_at_last_record: bool = False
    cross_validated: bool = False  # and then trained on all patients, so that no test split is left

    @property
    def has_horizon(self) -> bool:
        return self.task is not None and self.task["design"] == "fixed_horizon"

    @property
    def shares(self) -> dict[str, float]:
        """Of the log odds. The terms give what the others leave."""
        shares = {"transformer": self.network_share} | self.baseline_shares
        return shares | {"terms": max(0.0, 1 - sum(shares.values()))} if self.terms else shares


@dataclass(frozen=True, eq=False)
class Run:
    """For each fold a classifier and, unless the settings leave them out, terms and two baselines."""

    vocabulary: Vocabulary
    settings: Settings
    networks: list[Classifier]
    calibrations: list[Calibration]
    gives_risks: bool
    has_horizon: bool
    network_share: float
    terms: list[list[Term]]
    background: Background
    censored_at_last_record: bool
    shares: dict[str, float]
    baselines: Baselines | None
    horizons: list[str]

    @property
    def tokens_read(self) -> int:
        return MAX_TOKENS if self.terms or self.baselines else self.settings.model.tokens_read

    def logits(self, histories: Histories) -> np.ndarray:
        """(folds, patients), before calibration."""
        return self._scored(histories).logits

    def scores(self, histories: Histories) -> np.ndarray:
        """The mean over the folds, by the longest horizon. Risks if `gives_risks`; otherwise they rank."""
        return self.risks(histories)[:, -1]

    def risks(self, histories: Histories) -> np.ndarray:
        """(samples, horizons), the longest last. A model without hazards has that one alone."""
        logits, horizon_shares = self._scored(histories)
        scores = np.stack(list(map(Calibration.score, self.calibrations, logits)))
        return (scores[:, :, None] * horizon_shares).mean(0)

    def _scored(self, histories: Histories) -> Scores:
        histories = histories.recent(self.tokens_read)
        with on_spare_cores(partial(self._rivals, histories), len(histories) >= FEWEST_TO_OVERLAP) as rivals:
            logits, horizon_shares = score_folds(self.networks, histories, max(1, len(self.horizons)))
            return Scores(blended(self.shares, {"transformer": logits} | rivals()), horizon_shares)

    def _rivals(self, histories: Histories) -> dict[str, np.ndarray]:
        logits = self.baselines.logits(Features.of(histories, self.vocabulary)) if self.baselines else {}
        return logits | ({"terms": log_odds(self.terms, histories, self.vocabulary)} if self.terms else {})


def checkpoints_beside(out: Path) -> Path:
    return out.resolve().parent / f".{out.resolve().name}.checkpoints"


@contextmanager
def work_folder(out: Path) -> Iterator[Path]:
    """A private folder for checkpoints. It outlives a failure, so that the command can resume."""
    folder = checkpoints_beside(out)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        yield folder
    except BaseException:
        if not any(folder.iterdir()):
            folder.rmdir()
        raise
    shutil.rmtree(folder)


def save_model(
    folder: Path,
    pretrained: Pretrained,
    record: Record,
    networks: list[nn.Module],
    baselines: Baselines | None = None,
) -> None:
    (folder / RECORD).write_text(record.model_dump_json(indent=2), encoding="utf-8")
    pretrained.vocabulary.write(folder)
    belongs_to = _identity(pretrained.vocabulary, record)
    notes = {"belongs_to": belongs_to, "curves": pretrained.curves, "origins": pretrained.origins}
    save_tensors(folder / PRETRAINED, pretrained.network.state_dict(), notes)
    if networks:
        tensors: dict[str, Tensor] = {}
        for place, network in enumerate(networks):
            tensors |= prefixed(str(place), network.state_dict())
        if baselines:
            tensors["regression"] = torch.from_numpy(baselines.coefficients)
        save_tensors(
            folder / FOLDS, tensors, {"belongs_to": belongs_to, "trees": baselines and baselines.trees}
        )


def read_record(folder: Path) -> Record:
    path = folder / RECORD
    if not path.is_file():
        raise UserError(f"{folder} is not a trained model: it has no {RECORD}. See toobert train.")
    try:
        found = Versioned.model_validate_json(path.read_bytes()).format_version
        if found > FORMAT_VERSION:
            raise UserError(
                f"{folder} has format version {found}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade ehrprep and toobert."
            )
        content = json.loads(path.read_bytes())
        lacking = PAPERS_PARTS if found < 3 else FORMAT_3_PARTS if found == 3 else {}
        record = Record.model_validate(merged(content, {"settings": lacking}))
    except ValidationError:
        raise UserError(f"{path} is damaged. Copy it again, or train again.") from None
    if found == 1:
        # What format 1 had no setting for, its models did without.
        record.settings = record.settings.changed(
            terms=False, model=PLAIN_CODES, finetuning={"decay_steps": 0}
        )
    return record


def load_pretrained(folder: Path) -> Pretrained:
    record, vocabulary, tensors, notes = _load(folder, PRETRAINED)
    network = untrained(vocabulary, record.settings).network
    # Formats 1 and 2 called them order_reader and order_head.
    network.load_state_dict({name.replace("order_", "order."): weight for name, weight in tensors.items()})
    origins = notes["origins"] if record.format_version > 1 else [notes["origin"]]
    return Pretrained(network, vocabulary, record.settings, notes["curves"], origins)


def load_run(folder: Path) -> Run:
    if not read_record(folder).calibrations:
        raise UserError(f"{folder} is only pretrained, so it cannot score patients. See toobert finetune.")
    record, vocabulary, tensors, notes = _load(folder, FOLDS)
    with seeded():
        networks = [
            Classifier(vocabulary, record.settings.model, record.background, record.intervals).eval()
            for _ in record.calibrations
        ]
    for place, network in enumerate(networks):
        network.load_state_dict(under(str(place), tensors))
    return Run(
        vocabulary,
        record.settings,
        networks,
        record.calibrations,
        record.gives_risks,
        record.has_horizon,
        record.network_share,
        record.terms,
        record.background,
        record.censored_at_last_record,
        record.shares,
        Baselines(tensors["regression"].numpy(), notes["trees"]) if record.baseline_shares else None,
        record.horizons,
    )


def _load(folder: Path, file: str) -> tuple[Record, Vocabulary, dict[str, Any], dict[str, Any]]:
    record = read_record(folder)
    vocabulary = Vocabulary.read(folder).for_model(record.settings.model)
    vocabulary = replace(vocabulary, has_format_2_parents=record.format_version <= 2)
    tensors, notes = load_tensors(folder / file)
    if notes["belongs_to"] != _identity(vocabulary, record):
        raise UserError(f"{folder / file} was not saved with this {RECORD} and vocabulary. Copy them again.")
    return record, vocabulary, tensors, notes


def _identity(vocabulary: Vocabulary, record: Record) -> str:
    """Ties weights to what gives them their meaning. Settings that a later release adds do not change it."""
    model = record.settings.model
    calibrations = [(calibration.slope, calibration.intercept) for calibration in record.calibrations]
    parts = [vocabulary.names, model.width, model.heads, model.depth, calibrations]
    if record.format_version > 1:
        inputs = model.time, model.repeats, record.has_horizon
        parts += [inputs, record.network_share, [list(map(astuple, terms)) for terms in record.terms]]
    if record.format_version > 2:
        parts += [astuple(record.background), record.baseline_shares, record.horizons, record.intervals]
    return digest(*parts)
