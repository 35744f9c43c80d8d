"""From a cohort folder to a run folder: what `train`, `pretrain` and `finetune` do."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ehrcommon.errors import UserError
from ehrcommon.folders import replacing_folder
from toobert.devices import choose_device, launched_processes, process_group, rank_and_processes
from toobert.evaluation.provenance import write_rules
from toobert.forecasting.held_out import save_held_out
from toobert.inputs.cohort import Cohort, load_cohort
from toobert.progress import console, part
from toobert.runs import Record, checkpoints_beside, load_pretrained, read_record, save_model, work_folder
from toobert.settings import Settings
from toobert.training import pretraining

if TYPE_CHECKING:
    from toobert.evaluation.samples import Judged
    from toobert.fitting import Fitted
    from toobert.labels.study import Study

Folder = str | PathLike[str]
# Of the progress bar. The rest is for the report.
FITTING_SHARE = 0.9


def train(
    cohort: Folder, out: Folder, settings: Settings | None = None, hide_up_to: int = 10
) -> dict[str, Any]:
    """Pretrains, fine-tunes each fold and judges the model. Returns the content of metrics.json.

    `settings.cross_validate` decides whether all patients are judged, or the test split.
    """
    from toobert.cross_validation import CrossValidation
    from toobert.fitting import fit_models

    settings, source = settings or Settings(), load_cohort(Path(cohort))
    study = _open_study(source, settings)
    plan = CrossValidation.planned(source, study, settings)
    with _writing(Path(out), "run") as (draft, work), part():
        with part(FITTING_SHARE):
            source, fitted, judged = (
                plan.run(work) if plan else (source, fit_models(source, study, settings, work), None)
            )
        return _save_and_report(fitted, source, draft, hide_up_to, judged)


def pretrain(
    cohort: Folder, out: Folder, settings: Settings | None = None, start: Folder | None = None
) -> pretraining.Pretrained:
    """`start` is an earlier model whose weights to begin from."""
    settings, source = settings or Settings(), load_cohort(Path(cohort))
    earlier = load_pretrained(Path(start)) if start else None
    source.check_unseen_by(earlier.origins if earlier else ())
    with process_group(choose_device(settings.device)):
        if rank_and_processes()[0]:
            return pretraining.pretrain(source, settings, checkpoints_beside(Path(out)), earlier)
        with _writing(Path(out), "pretrained model") as (draft, work):
            pretrained = pretraining.pretrain(source, settings, work, earlier)
            at_last_record = source.manifest.censors_at_last_record
            save_model(
                draft,
                pretrained,
                Record(settings=pretrained.settings, censored_at_last_record=at_last_record),
                [],
            )
            save_held_out(draft, pretrained, source)
            write_rules(draft, source.manifest)
    return pretrained


def finetune(
    cohort: Folder, pretrained: Folder, out: Folder, settings: Settings | None = None, hide_up_to: int = 10
) -> dict[str, Any]:
    """By default with the pretrained model's settings. Returns the content of metrics.json."""
    from toobert.fitting import fit_from

    source, model = load_cohort(Path(cohort)), load_pretrained(Path(pretrained))
    source.check_unseen_by(model.origins)
    settled = {"objective": model.settings.objective, "pretraining": model.settings.pretraining}
    settings = (settings or inherited_settings(Path(pretrained))).model_copy(update=settled)
    study = _open_study(source, settings)
    model = model.carried_to(source.vocabulary.with_tokens_of(model.vocabulary), settings)
    with _writing(Path(out), "run") as (draft, work), part():
        with part(FITTING_SHARE):
            fitted = fit_from(model, study, settings, work)
        return _save_and_report(fitted, source, draft, hide_up_to)


def inherited_settings(model: Path) -> Settings:
    """The device stays behind: it belongs to the machine that trained the model."""
    return read_record(model).settings.changed(device="auto")


@contextmanager
def _writing(out: Path, kind: str) -> Iterator[tuple[Path, Path]]:
    """The checkpoints go only after the results have taken their place."""
    with ExitStack() as afterwards, replacing_folder(out, kind) as draft:
        yield draft, afterwards.enter_context(work_folder(out))


def _open_study(cohort: Cohort, settings: Settings) -> "Study":
    from toobert.labels.study import Study

    if launched_processes() > 1:
        raise UserError("Only toobert pretrain runs under torchrun. Run it, then toobert finetune.")
    return Study.open(cohort.path, pretrain_labels=settings.labels == "all", seed=settings.seed)


@part(title="Writing the report")
def _save_and_report(
    fitted: "Fitted", cohort: Cohort, draft: Path, hide_up_to: int, cross_validated: "Judged | None" = None
) -> dict[str, Any]:
    # This loads matplotlib, which takes a second and which `pretrain` does without.
    from toobert.evaluation.report import write_evaluation

    study, rivals, settings = fitted.study, fitted.rivals, fitted.settings
    follow_up = study.follow_up if settings.finetuning.hazards else None
    baseline_shares = {
        name: share for name, share in fitted.shares.items() if name not in ("transformer", "terms")
    }
    record = Record(
        settings=settings,
        task=study.manifest.task.model_dump(mode="json"),
        gives_risks=study.gives_risks and all(len(study.held_out(fold)) for fold in study.folds),
        calibrations=fitted.logits["toobert"].calibrations,
        network_share=fitted.shares["transformer"],
        baseline_shares=baseline_shares,
        horizons=study.horizons if follow_up else study.horizons[-1:],
        intervals=follow_up.shares.shape[1] if follow_up else 0,
        terms=rivals.terms.formulas if rivals.terms else [],
        background=study.background,
        censored_at_last_record=study.manifest.censors_at_last_record,
        cross_validated=cross_validated is not None,
    )
    baselines = rivals.baselines if baseline_shares else None
    save_model(draft, fitted.pretrained, record, fitted.transformer.networks, baselines)
    save_held_out(draft, fitted.pretrained, cohort)
    for line in study.background.unread(study.baseline.filter(~study.is_test)):
        console.print(line)
    predictions = (cross_validated or fitted).predictions()
    return write_evaluation(
        draft, study, predictions, fitted.curves, hide_up_to, fitted.blend, cross_validated
    )
