"""Every step from a source's events to a cohort, in order, with what it reads and what it makes.

A name with a slash is a file in `sql/`, and any other a method of `actions.Actions`. A step that reads
patients' rows runs once for each shard, and `all_x` is the table `x` of every shard together. A step with
modes applies to a plan that has each of them, where `a|b` is either. What a kept step makes stays in
the cache, for as long as nothing changes that went into it.
"""

from collections.abc import Collection
from typing import NamedTuple


class Step(NamedTuple):
    name: str
    reads: str
    makes: str
    modes: str = ""
    is_kept: bool = False

    @property
    def is_sql(self) -> bool:
        return "/" in self.name

    @property
    def makes_a_file(self) -> bool:
        return self.makes.endswith(".parquet")

    def applies(self, modes: Collection[str]) -> bool:
        return all(any(mode in modes for mode in either.split("|")) for either in self.modes.split())


# In the order of the flow chart.
RULES = [
    Step("eligibility/no_index_date", "samples", "no_index_date", "fixed"),
    Step("eligibility/other_period", "samples splits", "other_period", "by_time_and_hash"),
    Step("eligibility/dead", "samples patients", "dead", "fixed"),
    Step("eligibility/not_observed", "observation", "not_observed", "fixed"),
    Step("eligibility/before_records", "samples outcome_period", "before_records", "followed calendar"),
    Step("eligibility/age_limits", "samples patients", "age_limits", "age_limits"),
    Step("eligibility/too_few_visits", "visit_counts", "too_few_visits", "needs_history"),
    Step("eligibility/washout", "samples observation", "washout", "washout"),
    Step(
        "eligibility/next_visit/outside_records",
        "samples outcome_period",
        "outside_records",
        "next_visit recorded calendar",
    ),
    Step(
        "eligibility/next_visit/impossible_stay",
        "samples possible_stays",
        "impossible_stay",
        "next_visit long_stay",
    ),
    Step(
        "eligibility/paper/impossible_last_stay",
        "samples possible_stays",
        "impossible_last_stay",
        "paper long_stay",
    ),
    Step("eligibility/own_rules", "answers samples patients uses", "own_rules", "own_rules"),
    Step("eligibility/prevalent", "samples occurrences", "prevalent", "fixed|next_visit first_occurrence"),
    Step("eligibility/exclusion_code", "samples occurrences", "exclusion_code", "fixed exclusion"),
    Step("eligibility/treated_control", "samples occurrences", "treated_control", "fixed treatment"),
    Step(
        "eligibility/next_visit/exclusion_code",
        "samples occurrences",
        "exclusion_code",
        "next_visit exclusion",
    ),
    Step(
        "eligibility/next_visit/treated_control",
        "samples occurrences",
        "treated_control",
        "next_visit treatment",
    ),
    Step("eligibility/paper/exclusion_code", "samples occurrences", "exclusion_code", "paper exclusion"),
    Step("eligibility/paper/treated_control", "samples occurrences", "treated_control", "paper treatment"),
    Step("eligibility/paper/prevalent", "samples lengths", "prevalent", "paper recorded"),
    Step("eligibility/no_history", "samples lengths", "no_history", "needs_history"),
    Step("eligibility/no_follow_up", "samples follow_up", "no_follow_up", "followed"),
    Step("eligibility/outcome_in_gap", "labels", "outcome_in_gap", "followed gap"),
]
STEPS = [
    # What the codes mean.
    Step(
        "tokens/gem_targets",
        "concepts general_equivalences icd_descriptions icd_headings",
        "claims beyond code_map",
        "icd10_to_icd9",
        is_kept=True,
    ),
    Step(
        "tokens/gem_targets_of_format_1",
        "concepts general_equivalences icd_descriptions",
        "code_map",
        "map_of_format_1",
    ),
    Step("tokens/user_targets", "user_map", "code_map", "icd9_to_icd10|unmapped"),
    Step("labs/items", "concepts", "lab_items", "lab_tokens"),
    Step("labs/no_items", "", "lab_items", "no_lab_tokens"),
    Step("labs/concepts", "concepts lab_items dictionary", "lab_concepts source_descriptions"),
    Step(
        "codes/descriptions", "source_descriptions icd_descriptions icd_headings class_examples", "described"
    ),
    Step(
        "tokens/tokens", "concepts lab_concepts code_map token_lengths", "mapped_codes tokens concept_tokens"
    ),
    Step(
        "phenotypes/concepts",
        "concepts aliases coded_ingredients mapped_codes listed_codes criteria",
        "listed_concepts criterion_concepts",
    ),
    Step(
        "phenotypes/resolution",
        "concepts aliases vocabulary_codes listed_codes listed_concepts criterion_concepts",
        "resolution",
        "training|validation",
    ),
    Step("check_codes", "resolution concepts aliases", "", "training|validation"),
    Step("phenotypes/flags", "criterion_concepts clauses", "concept_flags"),
    Step("phenotypes/removed", "criterion_concepts clauses", "removed_concepts"),
    Step("histories/task_concepts", "concepts lab_concepts removed_concepts", "task_concepts"),
    Step(
        "phenotypes/systems", "clauses criteria listed_codes criterion_concepts concepts", "showing_systems"
    ),
    Step("find_periods", "showing_systems", "outcome_period index_period"),
    Step("visits/windows", "", "period_of visits_of records_in is_in_a_visit", "windows"),
    # Each patient's phenotypes and time under observation.
    Step("source/events", "contacts", "care events"),
    Step("visits/stays", "stays", "visits_of records_in is_in_a_visit", "stays"),
    Step(
        "phenotypes/listed_records",
        "events measurements patients concepts listed_concepts",
        "listed_records",
        is_kept=True,
    ),
    Step("phenotypes/units", "listed_records criterion_concepts criteria", "value_units", "limits"),
    Step("check_units", "all_value_units", "", "limits"),
    Step("phenotypes/records", "listed_records criterion_concepts criteria", "criterion_records"),
    Step("phenotypes/occurrences", "criterion_records clauses uses", "occurrences", is_kept=True),
    Step(
        "phenotypes/counts",
        "listed_records listed_concepts occurrences",
        "listed_code_counts phenotype_counts",
    ),
    Step("follow_up/stated_periods", "periods", "observed_periods", "stated_periods"),
    Step("follow_up/required_periods", "periods patients", "observed_periods", "required_periods"),
    Step("follow_up/open_periods", "periods", "observed_periods", "open_periods"),
    Step("follow_up/record_spans", "care results stays", "record_spans", is_kept=True),
    Step("follow_up/observation", "observed_periods record_spans", "observation_at"),
    # Samples at fixed index dates.
    Step("samples/index_date", "patients", "samples", "index_date"),
    Step("samples/index_age", "patients", "samples", "index_age"),
    Step("samples/index_stays", "stays", "index_stays"),
    Step("samples/discharge", "index_stays", "samples", "discharge"),
    Step("samples/admission", "index_stays", "samples", "admission"),
    Step("samples/event_days", "occurrences", "event_days"),
    Step(
        "samples/index_event",
        "event_days observation_at index_period",
        "samples",
        "index_event",
        is_kept=True,
    ),
    Step("samples/index_table", "index_rows patients", "samples", "index_table"),
    Step("samples/last_record", "care results stays", "samples", "last_record"),
    # The split.
    Step("splits/units", "patients groups", "units"),
    Step("splits/first_index_dates", "samples", "first_index_dates", "fixed"),
    Step("splits/by_hash", "units", "splits", "by_hash", is_kept=True),
    Step("splits/by_time", "units first_index_dates", "splits", "by_time"),
    Step("splits/by_time_and_hash", "units all_units all_first_index_dates", "splits", "by_time_and_hash"),
    Step("splits/counted", "splits", "counted_patients", "training"),
    Step("splits/new_patients", "patients", "splits counted_patients", "new_patients"),
    # The vocabulary, and the records that pretraining reads.
    Step("histories/whole_records", "patients", "record_ends", "targets"),
    Step("histories/to_last_sample", "samples splits", "record_ends", "fixed"),
    Step("labs/value_counts", "results lab_items counted_patients record_ends", "value_counts"),
    Step("labs/edges", "all_value_counts lab_items", "lab_edges", "training lab_tokens", is_kept=True),
    Step("labs/no_edges", "", "lab_edges", "training no_lab_tokens"),
    Step("labs/trained_edges", "trained_edges", "lab_edges", "validation|scoring"),
    Step("labs/care", "results lab_edges lab_concepts", "lab_care", "lab_tokens", is_kept=True),
    Step("labs/no_care", "", "lab_care", "no_lab_tokens"),
    Step("labs/token_care", "care lab_care", "token_care"),
    Step("histories/known_care", "token_care record_ends", "known_care"),
    Step("visits/record_visits", "known_care visits_of", "record_visits", is_kept=True),
    Step("visits/records", "known_care record_visits records_in", "visit_records"),
    Step("list_visit_tokens", "visit_records concept_tokens", "visit_tokens"),
    Step("tokens/counts", "visit_tokens record_visits counted_patients", "token_counts"),
    Step(
        "output/record_fates",
        "care events lab_care record_ends is_in_a_visit mapped_codes",
        "record_fates unmapped_counts",
        is_kept=True,
    ),
    Step("tokens/common", "tokens all_token_counts", "token_totals", "training", is_kept=True),
    Step(
        "tokens/trained", "tokens all_token_counts trained_vocabulary", "token_totals", "validation|scoring"
    ),
    Step("tokens/kept", "concept_tokens token_totals", "kept_tokens"),
    Step(
        "output/vocabulary",
        "token_totals concepts described code_parents",
        "vocabulary.parquet",
        "training",
        is_kept=True,
    ),
    Step("output/trained_vocabulary", "trained_vocabulary", "vocabulary.parquet", "validation|scoring"),
    Step("output/kinds_in_vocabulary", "mapped_codes token_totals", "kinds_in_vocabulary"),
    Step("check_extra_tokens", "kinds_in_vocabulary", "", "training"),
    Step(
        "records/trajectory_visits",
        "visit_tokens token_totals record_visits patients record_ends",
        "trajectory_visits",
    ),
    Step(
        "output/trajectories",
        "trajectory_visits tokens patients splits record_ends",
        "trajectories.parquet",
        is_kept=True,
    ),
    Step("tokens/dropped", "visit_tokens token_totals record_visits", "dropped_tokens", is_kept=True),
    Step(
        "output/omitted",
        "criterion_records criterion_concepts clauses concepts dropped_tokens token_totals patients",
        "omitted.parquet",
    ),
    Step("output/rare_token_patients", "dropped_tokens counted_patients", "rare_token_patients"),
    # The whole records that forecasting learns from.
    Step("records/care", "token_care counted_patients record_period", "last_seen whole_care"),
    Step("records/own_visits", "visits_of whole_care", "whole_visits", "fixed", is_kept=True),
    Step("records/index_dates", "samples last_seen", "whole_index_dates", "fixed"),
    Step("records/shared_visits", "record_visits patients", "whole_visits whole_index_dates", "targets"),
    Step("records/to_the_end", "patients observed_periods", "own_periods", "to_the_end"),
    Step("records/to_last_record", "patients observed_periods record_spans", "own_periods", "to_last_record"),
    Step(
        "records/followed",
        "own_periods counted_patients record_period last_seen patients splits whole_index_dates",
        "followed_patients",
    ),
    Step(
        "output/records",
        "records_in whole_care whole_visits followed_patients kept_tokens tokens",
        "records.parquet",
        "training",
        is_kept=True,
    ),
    # The visits that histories are made from.
    Step("histories/task_care", "token_care task_concepts", "task_care"),
    Step("samples/paper/record_sizes", "record_visits", "record_sizes", "paper"),
    Step("samples/paper/long_records", "record_sizes", "long_records", "paper"),
    Step("histories/paper", "task_care long_records", "timelines", "paper"),
    Step("histories/by_patient", "task_care", "timelines", "next_visit|stays next_visit|fixed"),
    Step("histories/shared_timelines", "token_care samples", "moments", "fixed windows", is_kept=True),
    Step("histories/by_moment", "task_care moments", "timelines", "fixed windows"),
    Step("visits/task_visits", "visits_of timelines", "visits", is_kept=True),
    # Samples at each next visit.
    Step("samples/visit_targets", "visits patients", "targets", "next_visit recorded"),
    Step("samples/stay_targets", "stays", "targets", "next_visit long_stay"),
    Step("samples/next_visit", "targets stays", "samples visit_counts", "next_visit", is_kept=True),
    Step("samples/paper/first_outcome", "occurrences visits long_records", "targets", "paper recorded"),
    Step("samples/paper/last_stay", "stays long_records", "targets", "paper long_stay"),
    Step(
        "samples/paper/samples",
        "patients targets visits record_sizes long_records",
        "samples visit_counts labels",
        "paper",
    ),
    # The cut at each moment of prediction.
    Step("histories/own_timeline", "samples", "moments", "targets|stays"),
    Step("histories/visit_counts", "moments visits", "visit_counts", "fixed", is_kept=True),
    Step("histories/long_moments", "moments visit_counts", "long_moments"),
    Step("histories/cut_windows", "long_moments visits", "cut_windows", "windows fixed|paper", is_kept=True),
    Step("histories/no_cut_windows", "", "cut_windows", "stays|next_visit"),
    Step("histories/part_keys", "cut_windows records_in timelines", "part_keys_in"),
    Step(
        "histories/parts", "visits long_moments kept_tokens task_concepts part_keys_in", "parts", is_kept=True
    ),
    Step("histories/cut", "", "known_parts"),
    Step("histories/lengths", "parts known_parts long_moments", "lengths", is_kept=True),
    Step("phenotypes/at_index", "criterion_records clauses uses samples", "answers"),
    # Labels, which alone look ahead.
    Step("follow_up/samples", "samples observation_at", "observation", "fixed"),
    Step("follow_up/to_the_end", "observation", "own_ends", "fixed to_the_end"),
    Step("follow_up/to_last_record", "observation patients record_spans", "own_ends", "fixed to_last_record"),
    Step("follow_up/ends", "own_ends splits outcome_period", "follow_up", "fixed"),
    Step("labels/after_a_time", "samples", "horizons", "until_a_time"),
    Step("labels/at_discharge", "samples stays", "horizons", "until_discharge"),
    Step("labels/phenotype_onsets", "samples occurrences horizons stays", "onsets", "recorded"),
    Step("labels/deaths", "samples patients", "onsets", "death"),
    Step("labels/readmissions", "samples stays", "onsets", "readmission"),
    Step("labels/horizon", "onsets samples patients horizons follow_up", "labels", "followed"),
    Step("labels/own", "samples horizons", "labels", "own_labels"),
    Step("labels/next_visit", "samples occurrences", "labels", "next_visit recorded"),
    Step("labels/long_stay", "samples stays", "labels", "next_visit long_stay"),
    Step("labels/possible_stays", "stays patients", "possible_stays"),
    Step("labels/none", "samples", "labels", "scoring"),
    # Eligibility.
    *RULES,
    Step("collect_removals", " ".join(rule.makes for rule in RULES), "removals"),
    Step(
        "eligibility/eligible",
        "samples removals labels visit_counts lengths patients units splits",
        "eligible",
    ),
    # Matching and folds.
    Step("matching/length", "all_eligible", "unmatched", "matched"),
    Step("matching/none", "", "unmatched", "unmatched"),
    Step("matching/paper", "all_eligible", "history_limit", "paper training"),
    Step("matching/stated_limit", "", "history_limit", "fixed|next_visit|validation"),
    Step("splits/folds", "all_eligible unmatched", "folds"),
    Step("eligibility/verdicts", "patients samples removals unmatched flow", "verdicts members"),
    Step("output/attrition", "verdicts labels", "attrition_counts"),
    # The samples as they are written.
    Step(
        "histories/member_parts",
        "moments members known_parts parts",
        "member_moments member_parts used_parts",
    ),
    Step(
        "histories/part_records",
        "visits used_parts part_keys_in concept_tokens task_concepts token_totals concept_flags",
        "part_records part_meanings",
    ),
    Step("list_part_tokens", "part_records part_meanings", "part_tokens"),
    Step(
        "histories/contents",
        "member_moments member_parts members used_parts part_tokens visits patients history_limit",
        "divided_visits states contents histories",
    ),
    Step("histories/own_index_dates", "samples", "index_dates", "own_index_dates"),
    Step("histories/last_visit_dates", "member_parts visits", "index_dates", "paper|last_record"),
    Step("histories/leaks", "member_parts part_tokens samples", "leak_counts"),
    Step("histories/covariates", "samples members covariate_values", "sample_covariates"),
    Step(
        "output/labelled",
        "members patients splits index_dates labels histories contents tokens folds groups",
        "labelled.parquet",
    ),
    Step(
        "output/baseline", "members patients sample_covariates answers uses", "baseline.parquet", "baseline"
    ),
    Step(
        "output/decisions",
        "verdicts visit_counts patients splits flow labels index_dates",
        "decisions.parquet",
    ),
    # What the manifest says.
    Step(
        "output/totals",
        "flow all_attrition_counts listed_codes all_listed_code_counts uses all_phenotype_counts",
        "attrition listed_code_totals phenotype_totals",
    ),
    Step("output/record_fate_totals", "all_record_fates", "record_fate_totals"),
    Step("output/measurement_totals", "all_leak_counts token_totals mapped_codes", "measurement_totals"),
    Step("output/table_matches", "all_units index_rows covariate_values", "table_matches"),
    Step("output/unmapped_codes", "all_unmapped_counts", "unmapped_codes"),
    Step("output/rare_tokens", "all_rare_token_patients token_totals", "rare_tokens"),
]
