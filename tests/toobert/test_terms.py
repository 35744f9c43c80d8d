from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from scipy.special import expit

from tests.toobert.cohorts import PATIENTS, histories_of, vocabulary_of, write_cohort
from toobert.blending import blend
from toobert.inputs.cohort import load_cohort
from toobert.labels.folds import FoldLogits
from toobert.labels.study import Study
from toobert.terms.folds import find_terms
from toobert.terms.formula import Term, log_odds
from toobert.terms.predictors import Predictors
from toobert.terms.search import search

VOCABULARY = vocabulary_of(64)
PLANTED = [
    Term("constant", weight=-1.0),
    Term("age", weight=0.8),
    Term("ever", ("ICD10/A003",), 1.2),
    Term("recent", ("ICD10/A017",), -2.0),
    Term("count", ("ICD10/A05*",), 0.7),
    Term("order", ("ICD10/A021", "ICD10/A034"), 1.5),
]


@pytest.fixture(scope="module")
def population():
    random = np.random.default_rng(0)
    visits = (
        [set(random.integers(4, 64, 5).tolist()) for _ in range(random.integers(1, 12))] for _ in range(6000)
    )
    return histories_of(list(visits))


def found_in(histories, labels, weights=None, patient=None):
    patient = np.arange(len(labels)) if patient is None else patient
    weights = np.ones(len(labels)) if weights is None else weights
    terms = search(Predictors.of(histories, VOCABULARY), VOCABULARY, labels, weights, patient)
    return {(term.kind, term.codes): term.weight for term in terms}


@settings(max_examples=40)
@given(PATIENTS)
def test_terms_equal_their_plain_definitions(patients):
    histories, family = histories_of(patients), {4, 5, 6, 7, 8, 9, 10, 11, 12, 13}
    kinds = [
        Term(kind, (code,), 1)
        for code in ("ICD10/A001", "ICD10/A00*")
        for kind in ("ever", "recent", "count")
    ]
    formulas = [[term] for term in (*kinds, Term("order", ("ICD10/A001", "ICD10/A002"), 1))]
    found = log_odds(formulas, histories, VOCABULARY).T
    for visits, days, values in zip(
        patients, histories.days_before.split(histories.visit_counts.tolist()), found, strict=True
    ):
        code, group, other = (
            [place for place, visit in enumerate(visits) if ids & set(visit)] for ids in ({5}, family, {6})
        )
        plain = []
        for places in (code, group):
            plain += (
                [1, 0.5 ** (days[places[-1]].item() / 365.25), np.log2(1 + len(places))]
                if places
                else [0, 0, 0]
            )
        plain.append(np.sign(other[-1] - code[-1]) if code and other else 0)
        assert values == pytest.approx(plain, abs=1e-6)


def test_the_search_finds_planted_terms_and_little_else(population):
    risks = expit(log_odds([PLANTED], population, VOCABULARY)[0])
    found = found_in(population, np.random.default_rng(1).random(len(risks)) < risks)
    for term in PLANTED[1:]:
        assert found[term.kind, term.codes] == pytest.approx(term.weight, rel=0.25)
    assert sum(bool(codes) for _, codes in found) <= 4 + 5


def test_labels_that_nothing_predicts_give_few_terms_even_under_uneven_weights(population):
    random = np.random.default_rng(2)
    labels, weights = random.random((4, len(population))) < 0.2, random.exponential(size=len(population))
    assert sum(bool(codes) for one in labels for _, codes in found_in(population, one, weights)) <= 4 * 5


def test_a_patients_samples_are_one_piece_of_evidence(population):
    patient = np.arange(1000).repeat(6)
    copies, random = population.select(patient), np.random.default_rng(3)
    labels = (random.random(1000) < expit(log_odds([PLANTED[:3]], population, VOCABULARY)[0, :1000]))[patient]
    as_patients, as_rows = (
        [term for term in found_in(copies, labels, patient=units) if term[1]] for units in (patient, None)
    )
    assert ("ever", ("ICD10/A003",)) in as_patients and len(as_patients) <= 6 < 30 < len(as_rows)


def test_patients_are_weighted_as_for_censoring(population):
    few, labels = population.select(torch.arange(2000)), np.arange(2000) % 2 == 0
    terms = search(
        Predictors.of(few, VOCABULARY), VOCABULARY, labels, np.where(labels, 1.0, 3.0), np.arange(2000)
    )
    assert expit(log_odds([terms], few, VOCABULARY)).mean() == pytest.approx(0.25, abs=0.01)


def test_a_folds_terms_are_shaped_by_neither_its_held_out_patients_nor_the_test_patients(tmp_path):
    def scramble(rows):
        for row in rows[9::10]:
            row.update(
                visit_codes=row["visit_codes"][::-1], label=1, visit_ages=[99.0] * len(row["visit_ages"])
            )

    vocabulary = load_cohort(write_cohort(tmp_path / "plain")).vocabulary
    plain, other = Study.open(tmp_path / "plain"), Study.open(write_cohort(tmp_path / "other", edit=scramble))
    other = replace(other, labels=np.where(other.fold == 0, 1 - other.labels, other.labels))
    first, second = (find_terms(study, vocabulary).formulas for study in (plain, other))
    assert first[0] == second[0] and first[1] != second[1]


@pytest.mark.parametrize(
    ("network_noise", "terms_noise", "low", "high"), [(1, 9, 0.9, 1), (9, 1, 0, 0.1), (2, 2, 0.4, 0.75)]
)
def test_the_blend_follows_the_held_out_folds(network_noise, terms_noise, low, high, tmp_path):
    study, random = Study.open(write_cohort(tmp_path, 1500)), np.random.default_rng(0)

    def model(noise):
        logits = 2 * study.labels + noise * random.normal(size=len(study.labels))
        # On test patients the model that is worse on the folds is by far the better.
        tested = np.tile(noise * study.labels[study.test], (5, 1))
        return FoldLogits(study, [logits[study.held_out(fold)] for fold in study.folds], tested)

    network, terms = model(network_noise), model(terms_noise)
    shares, blended = blend({"transformer": network, "terms": terms})
    share = shares["transformer"]
    assert low <= share <= high
    assert blended.test == pytest.approx(share * network.test + (1 - share) * terms.test)
