"""A build from start to end: source, events, cohort files, validation, report."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ehrcommon.agreed import MAX_UNKNOWN_SHARE
from ehrcommon.cohort_format import FORMAT
from ehrcommon.errors import UserError
from ehrcommon.folders import replacing_folder
from ehrcommon.manifest import Manifest
from ehrcommon.tasks.task import Task
from ehrprep.cohort.actions import Actions
from ehrprep.cohort.flow import attrition_table
from ehrprep.cohort.manifest import MANIFEST_TABLES, describe_cohort, findings
from ehrprep.cohort.plan import Trained
from ehrprep.database import connect
from ehrprep.new_patients import require_drug_tables, rules_of
from ehrprep.options import Options as Options
from ehrprep.preparation import Preparation, fingerprints
from ehrprep.quality.checks import SUITE_FILE, write_suite
from ehrprep.quality.queries import Queries, querying
from ehrprep.quality.report import write_report
from ehrprep.quality.validation import Validation, validate

_FILES = [f"{table}.parquet" for table in (*FORMAT["tables"], *FORMAT["optional_tables"], "baseline")]


@dataclass(frozen=True)
class Cohort:
    folder: Path
    typed_manifest: Manifest
    # Included samples by label. None counts the censored, and those that are only to be scored.
    labels: Counter[int | None]
    validation: Validation
    attention: list[str]
    ignored_files: list[str]

    @cached_property
    def manifest(self) -> dict[str, Any]:
        """As `manifest.json` holds it."""
        return self.typed_manifest.model_dump(mode="json")


def build_cohort(task: Task, source: Path | str, out: Path | str, options: Options = Options()) -> Cohort:
    return _build(task, Path(source), Path(out), options, None)


def build_for_scoring(
    like: Path | str,
    source: Path | str,
    out: Path | str,
    index_date: date | None = None,
    options: Options = Options(),
    index_table: Path | str | None = None,
    covariates: Sequence[Path | str] = (),
    labels: bool = False,
) -> Cohort:
    """New patients' samples, with the rules and vocabulary of `like`, which is a cohort or an exported model.

    With `labels`, they are followed as that cohort's were, so that a model can be validated on them.
    """
    if Path(like).resolve() == Path(out).resolve():
        raise UserError("--out must not be the cohort given to --like.")
    task, trained = rules_of(
        Path(like), index_date, Path(index_table) if index_table else None, [*map(Path, covariates)], labels
    )
    return _build(task, Path(source), Path(out), options, trained)


def _build(task: Task, source_path: Path, out: Path, options: Options, trained: Trained | None) -> Cohort:
    prepared = Preparation(task, source_path, options, trained)
    source = prepared.source
    own_files = [(item.layout.name, item.table.path) for item in prepared.tables.source.inputs]
    with replacing_folder(out, "cohort") as draft, TemporaryDirectory(dir=draft) as scratch:
        plan, read = prepared.planned(out, Path(scratch))
        if trained:
            require_drug_tables(trained, options, read.events)
        with connect(Path(scratch, "cohort"), options.memory_limit, options.threads) as connection:
            actions = Actions(connection, read.events, plan)
            actions.make([*_FILES, *MANIFEST_TABLES], draft, read.cache, Path(scratch), options.progress)
            found = findings(actions)
            manifest = describe_cohort(actions, found, read.inputs + fingerprints(source, own_files))
        _refuse_useless(manifest, found.labels)
        manifest.write(draft)
        with (
            connect(Path(scratch, "checks"), options.memory_limit, options.threads) as connection,
            querying(draft, connection) as queries,
        ):
            validation = _validated(queries, draft, out, manifest, options)
            options.progress("Writing the report")
            report = write_report(draft, validation, options.hide_up_to, queries)
    used = {path.resolve() for _, path in own_files}
    ignored = [source.name_of(path) for path in source.ignored if path.resolve() not in used]
    return Cohort(out, manifest, found.labels, validation, report.attention, ignored)


def _refuse_useless(manifest: Manifest, labels: Counter[int | None]) -> None:
    attrition, task = manifest.attrition, manifest.task
    rare, unmatched = (
        manifest.measurements["tokens_dropped_as_rare"],
        manifest.measurements.get("covariate_patients_unknown"),
    )
    if manifest.is_like_another and rare.numerator > MAX_UNKNOWN_SHARE * rare.denominator:
        problem = (
            f"{rare.numerator:,} of {rare.denominator:,} tokens are not in the trained cohort's vocabulary. "
            "Do the two sources use the same coding systems and maps? A small trained cohort may need "
            "a lower --min-code-count."
        )
    elif not attrition[0].remaining:
        raise UserError("The source's tables hold no rows.")
    elif unmatched and unmatched.numerator == unmatched.denominator:
        raise UserError(
            "No patient in the table of covariates is in the source. Do their ids have the same form?"
        )
    elif not labels.total():
        last = next(step for step in attrition if step.remaining == 0)
        problem = f"Every patient is excluded, the last by the rule {last.rule}: {last.description}."
        if last.rule == "unmatched_control":
            problem = f"The task {task.name} has no cases in this source."
        if last.rule == "too_few_visits" and task.min_visits != 1:
            problem += " Lower --min-visits."
        if rare.numerator == rare.denominator > 0:
            problem += f" No token is in {task.min_code_count} non-test visits: lower --min-code-count."
    elif not manifest.is_scoring and not (labels[1] and labels[0]):
        problem = f"The task {task.name} has no {'controls' if labels[1] else 'cases'} in this source."
        if labels[None]:
            problem += f" {labels[None]:,} samples are censored: does follow-up reach the horizon?"
        if labels[None] and manifest.source.follow_up_end:
            problem += f" It ends on {manifest.source.follow_up_end}. See ehrprep inspect."
    else:
        return
    raise UserError(f"{problem}\n\n{attrition_table(attrition)}")


def _validated(queries: Queries, draft: Path, out: Path, manifest: Manifest, options: Options) -> Validation:
    options.progress("Validating")
    # The user may have changed thresholds or added expectations to the cohort that this one replaces.
    if (out / SUITE_FILE).is_file():
        shutil.copyfile(out / SUITE_FILE, draft / SUITE_FILE)
    else:
        write_suite(draft)
    validation = validate(draft, queries, options.engine)
    if not validation.passed:
        objections = (
            f"  {each.description}: {each.error or f'{each.numerator} of {each.denominator}'}. {each.advice}"
            for each in validation.results
            if each.stops
        )
        raise UserError("\n".join(["The cohort failed validation, and was not saved.", *objections]))
    manifest.checks = validation.to_json()
    manifest.write(draft)
    return validation
