# The built-in checks. Each counts faults among some whole, and passes up to `threshold` (a share; 0
# if not given). `counted_by` names a file in sql/quality/; without it, the manifest gives the count.
# A locked check stops a build whatever the saved suite says.

# The cohort: conformance
format_columns:
  {category: conformance, scope: cohort, severity: critical,
   description: Columns that are missing or of the wrong type,
   advice: "Build the cohort again, or write its files as the cohort format defines them."}
patients_in_two_splits:
  {category: conformance, scope: cohort, severity: critical, locked: true, counted_by: check_patients,
   description: "Patients who, or whose groups, are in more than one split",
   advice: "Build the cohort again, and do not combine files from builds with different seeds."}
repeated_patients:
  {category: conformance, scope: cohort, severity: critical, counted_by: check_patients,
   description: Patients with a repeated sample or trajectory,
   advice: "Keep one row for each sample, and one trajectory for each patient, or build the cohort again."}
invalid_values:
  {category: conformance, scope: cohort, severity: critical, counted_by: check_values,
   description: "Rows with no id, an unknown split or an unknown sex",
   advice: "Use only the values that the cohort format lists, or build the cohort again."}
visits_out_of_order:
  {category: conformance, scope: cohort, severity: critical, counted_by: check_values,
   description: Rows whose visits are undated or out of order,
   advice: "Put the oldest visit first, or build the cohort again."}
unequal_lists:
  {category: conformance, scope: cohort, severity: critical, counted_by: check_lists,
   description: "Rows whose lists of dates, ages and codes differ in length",
   advice: "Cut all three lists together, or build the cohort again."}
tokens_outside_vocabulary:
  {category: conformance, scope: cohort, severity: critical, locked: true, counted_by: check_tokens,
   description: Tokens outside the vocabulary,
   advice: "Build the cohort again, so that its vocabulary and visits come from one build."}
tokens_out_of_order:
  {category: conformance, scope: cohort, severity: critical, counted_by: check_tokens,
   description: Tokens repeated or unsorted inside a visit,
   advice: "Sort each visit's tokens and keep one of each, or build the cohort again."}
repeated_vocabulary:
  {category: conformance, scope: cohort, severity: critical, counted_by: check_tokens,
   description: Vocabulary rows that are empty or repeat a token,
   advice: "Keep one row for each token, or build the cohort again."}
invalid_labels:
  {category: conformance, scope: cohort, severity: critical, counted_by: check_labels,
   description: Labels that contradict the design or the kind of event,
   advice: "Build the cohort again: only censored patients and cohorts for scoring go without a label."}
invalid_folds:
  {category: conformance, scope: cohort, severity: critical, counted_by: check_labels,
   description: Samples whose fold does not fit their split or their patient,
   advice: "Give one fold to every fine-tuning patient and none to any other, or build the cohort again."}

# The cohort: completeness
counts_not_adding_up:
  {category: completeness, scope: cohort, severity: critical, locked: true, counted_by: check_counts,
   description: Counts of rows and patients that do not add up,
   advice: "Rows were lost or added uncounted. Build the cohort again, and report a bug if this stays."}
empty_visits:
  {category: completeness, scope: cohort, severity: critical, counted_by: check_lists,
   description: "Rows with no visit, or with a visit that has no token",
   advice: "Drop empty visits from the lists, or build the cohort again."}
absent_labels:
  {category: completeness, scope: cohort, severity: critical, counted_by: check_labels,
   description: "Labels (1 or 0) that no patient has",
   advice: Find the rule that removed them in the flow of patients.}
small_groups:
  {category: completeness, scope: cohort, severity: warning, counted_by: check_labels,
   description: "Splits with fewer than 20 patients who have the outcome, or who lack it",
   advice: "Results from so few patients are mostly noise. Under 300 outcomes, toobert train avoids a small
     test split by cross-validating. Otherwise use more data, or lower --min-visits."}
censored_patients:
  {category: completeness, scope: cohort, severity: warning, threshold: 0.5, counted_by: check_labels,
   description: Patients whose every sample is censored before the horizon,
   advice: Risks will depend heavily on the censoring weights. Choose an earlier index date or a shorter horizon.}
tokens_dropped_as_rare:
  {category: completeness, scope: cohort, severity: warning, threshold: 0.1,
   description: Codes dropped because their token is rare,
   advice: "Lower --min-code-count, or use more data."}
index_patients_unknown:
  {category: completeness, scope: cohort, severity: warning, threshold: 0.01,
   description: Patients in the table of index dates who are not in the source,
   advice: "They have no sample. Check that the ids have the same form, and list people without records under people."}
covariate_patients_unknown:
  {category: completeness, scope: cohort, severity: warning, threshold: 0.05,
   description: Patients in the table of covariates who are not in the source,
   advice: Check that the ids have the same form.}

# The cohort: plausibility
outcome_codes_in_history:
  {category: plausibility, scope: cohort, severity: critical, locked: true,
   description: "Outcome codes in a history, checked on full codes",
   advice: The label would leak into the input. Report this as a bug.}
outcome_tokens_in_history:
  {category: plausibility, scope: cohort, severity: critical, locked: true, counted_by: check_tokens,
   description: History tokens that can only be outcome codes,
   advice: The label would leak into the input. Build the cohort again.}
removed_drugs_in_history:
  {category: plausibility, scope: cohort, severity: critical, locked: true,
   description: "Removed drugs in a history, checked on full codes",
   advice: Treatment would give the label away. Report this as a bug.}
removed_tokens_in_history:
  {category: plausibility, scope: cohort, severity: critical, locked: true, counted_by: check_tokens,
   description: History tokens that can only be removed drugs,
   advice: Treatment would give the label away. Build the cohort again.}
history_past_index_date:
  {category: plausibility, scope: cohort, severity: critical, locked: true, counted_by: check_labels,
   description: "Histories that run past their index date, or have none",
   advice: The model would see the future. Build the cohort again.}
codes_known_after_index:
  {category: plausibility, scope: cohort, severity: critical, locked: true,
   description: History codes that became known only after the index date,
   advice: The model would see the future. Report this as a bug.}
vocabulary_from_test_patients:
  {category: plausibility, scope: cohort, severity: critical, counted_by: check_tokens,
   description: Vocabulary tokens that only test patients hold,
   advice: Test patients must not shape the vocabulary. Build the cohort again.}
implausible_ages:
  {category: plausibility, scope: cohort, severity: warning, counted_by: check_values,
   description: Patients with an age below 0 or above 115,
   advice: Look for placeholder birth dates in the source.}

# The source
faulty_rows:
  {category: conformance, scope: source, severity: warning, threshold: 0.01,
   description: "Rows that are unreadable or name an unknown patient or stay, in the table with the largest share of them",
   advice: "Find the reason among the rows read and dropped, and check that table's export."}
values_unreadable:
  {category: conformance, scope: source, severity: warning, threshold: 0.01,
   description: Optional dates and quantities that could not be read,
   advice: "Their rows were kept without them. Check the export's formats for dates and decimals."}
unused_tables:
  {category: completeness, scope: source, severity: warning,
   description: Tables of which no row was kept,
   advice: "Find the reason among the rows read and dropped, and check that table's columns."}
drugs_unmapped:
  {category: completeness, scope: source, severity: warning, threshold: 0.1,
   description: Drug rows with no ATC class,
   advice: "Look through the commonest unmapped drugs, and supply a map for those that matter."}
codes_unmapped:
  {category: completeness, scope: source, severity: warning, threshold: 0.05,
   description: Diagnosis rows that the ICD map does not hold,
   advice: "They stay in their own ICD version, so one disease may appear under two codes. Look through the commonest."}
patients_without_sex:
  {category: completeness, scope: source, severity: warning, threshold: 0.05,
   description: Patients with no recorded sex,
   advice: "Supply the column, or expect gaps in Table 1 and in results by sex."}
patients_without_birth_date:
  {category: completeness, scope: source, severity: warning, threshold: 0.05,
   description: Patients with no birth date or age,
   advice: "Supply the column: age limits and the audit of age need it."}
stays_without_discharge:
  {category: completeness, scope: source, severity: warning, threshold: 0.05,
   description: Stays with no discharge time,
   advice: "Supply it: it decides a stay's length, and when its diagnoses became known."}
stays_ending_before_start:
  {category: plausibility, scope: source, severity: warning, threshold: 0.01,
   description: Stays that end before they start,
   advice: Check that the admission and discharge columns are not swapped.}
stays_overlapping:
  {category: plausibility, scope: source, severity: warning, threshold: 0.25,
   description: Stays that overlap another of the same patient,
   advice: "They were merged. Transfers explain some, but check for a file that was delivered twice."}
stays_after_death:
  {category: plausibility, scope: source, severity: warning, threshold: 0.01,
   description: Stays that start after the patient's death,
   advice: "Check the dates of death, and that all tables use the same patient ids."}
events_after_death:
  {category: plausibility, scope: source, severity: warning, threshold: 0.01,
   description: Records dated after the patient's death,
   advice: "Check the dates of death, and that all tables use the same patient ids."}
events_before_birth:
  {category: plausibility, scope: source, severity: warning, threshold: 0.001,
   description: "Records dated before the patient's birth, which were left out",
   advice: "Check the dates of birth, and that all tables use the same patient ids."}
stays_before_birth:
  {category: plausibility, scope: source, severity: warning, threshold: 0.001,
   description: "Stays dated before the patient's birth, which were left out",
   advice: "Check the dates of birth, and that all tables use the same patient ids."}
coverage_breaks:
  {category: plausibility, scope: source, severity: warning,
   description: Years in which a register's records halved or doubled,
   advice: "Look at the records by year for a missing file, or a change in what the register covers."}
