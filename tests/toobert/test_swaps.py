from collections import Counter
from itertools import combinations, product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.toobert.cohorts import PATIENTS, as_lists, histories_of
from toobert.devices import seeded
from toobert.inputs.histories import SEP
from toobert.inputs.timing import visit_facts
from toobert.inputs.tokens import lay_out
from toobert.objectives import order
from toobert.objectives.order import OrderStatistics
from toobert.objectives.swaps import Swapper

METHODS = ["rcs", "ccs", "rvs", "cvs"]
POPULATION = [[[4], [6], [9]]] * 6 + [[[5, 7], [8]]] * 3 + [[[8], [5]], [[9], [7], [4]]]


def plain_order(patients):
    before = Counter(pair for visits in patients for two in combinations(visits, 2) for pair in product(*two))
    return Counter({(a, b): max(0, count - before[b, a]) for (a, b), count in before.items()})


def swapper(method, rate, patients=POPULATION):
    return Swapper.for_objective(method, rate, histories_of(patients), 13)


def frozen(visits):
    return tuple(tuple(sorted(visit)) for visit in visits)


def exact_outcomes(method, visits, swaps):
    """Each result's probability when pairs are drawn one after another, by the formulas."""
    excess = plain_order(POPULATION) if method in ("ccs", "cvs") else Counter()
    options = []  # weight, what the swap uses up, the codes that change places between two visits
    for early, late in combinations(range(len(visits)), 2):
        first, second = set(visits[early]), set(visits[late])
        if method in ("rcs", "ccs"):
            for a, b in product(first - second, second - first):
                uses = {(early, a), (late, b), (late, a), (early, b)}
                options.append((1 + excess[a, b], uses, (early, {a}, late, {b})))
        elif first != second:
            weight = 1 + sum(excess[pair] for pair in product(first, second))
            options.append((weight, {early, late}, (early, first, late, second)))

    outcomes = Counter()

    def draw(state, options, left, chance):
        if not left or not options:
            outcomes[frozen(state)] += chance
            return
        for weight, uses, (early, a, late, b) in options:
            after = list(state)
            after[early], after[late] = state[early] - a | b, state[late] - b | a
            rest = [option for option in options if not option[1] & uses]
            draw(after, rest, left - 1, chance * weight / sum(option[0] for option in options))

    draw([set(visit) for visit in visits], options, swaps, 1)
    return outcomes


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("swaps", [1, 2])
def test_frequencies_match_the_formulas(method, swaps):
    visits, draws = [[4, 5], [6, 7], [4, 5], [7, 8], [9]], 20_000
    items = len(visits) if method in ("rvs", "cvs") else sum(map(len, visits))
    with seeded():
        swapped = swapper(method, 2 * swaps / items).swap(histories_of([visits]).select(np.zeros(draws, int)))
    found, exact = Counter(map(frozen, as_lists(swapped))), exact_outcomes(method, visits, swaps)
    assert set(found) <= set(exact)
    chi_square = sum((found[key] - draws * chance) ** 2 / (draws * chance) for key, chance in exact.items())
    assert chi_square < len(exact) + 4 * (2 * len(exact)) ** 0.5


@pytest.mark.parametrize("table_codes", [4096, 8])
@settings(max_examples=25)
@given(PATIENTS)
def test_order_statistics_equal_a_plain_count(table_codes, patients):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(order, "TABLE_CODES", table_codes)
        patch.setattr(order, "PAIRS_AT_ONCE", 20)
        statistics = OrderStatistics.count(histories_of(patients), 13)
    exact = plain_order(patients)
    assert statistics.among(torch.arange(13)[None])[0].tolist() == [
        [exact[a, b] * (max(a, b) < table_codes) for b in range(13)] for a in range(13)
    ]


def test_thirty_thousand_codes_need_no_square_table():
    random = np.random.default_rng(0)
    patients = [random.choice(np.arange(4, 30_004), (4, 5), replace=False).tolist() for _ in range(300)]
    histories, exact = histories_of(patients), plain_order(patients)
    method = Swapper.for_objective("ccs", 0.5, histories, 30_004)
    assert method.order.table.numel() < 30_000**2 / 50
    codes = [code for patient in patients[:20] for visit in patient for code in visit]
    assert method.order.among(torch.tensor([codes]))[0].tolist() == [
        [exact[a, b] * (max(a, b) < order.TABLE_CODES) for b in codes] for a in codes
    ]
    assert (method.swap(histories).codes != histories.codes).any()


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=30)
@given(PATIENTS, st.sampled_from([0.01, 0.5, 1.0]))
def test_a_swap_changes_the_order_and_leaves_no_other_trace(method, patients, rate):
    swapping, histories = swapper(method, rate, patients), histories_of(patients)
    with seeded():
        swapped = swapping.swap(histories)
    for before, after, can_swap in zip(
        patients, as_lists(swapped), swapping.can_swap(histories), strict=True
    ):
        assert (after != before) == can_swap
        assert all(visit == sorted(set(visit)) for visit in after)
        assert Counter(code for visit in after for code in visit) == Counter(
            code for visit in before for code in visit
        )
        assert not swapping.swaps_visits or sorted(after) == sorted(before)
    assert torch.equal(swapped.lengths, histories.lengths)
    assert torch.equal(visit_facts(swapped), visit_facts(histories))
    assert swapping.swaps_visits or torch.equal(lay_out(swapped).ids == SEP, lay_out(histories).ids == SEP)


@pytest.mark.parametrize("method", METHODS)
def test_rows_that_cannot_change_stay_out_and_labels_tell_the_truth(method):
    one_visit, equal_visits, swappable = [[4, 5]], [[4, 5], [4, 5]], [[4], [5, 6]]
    swapping = swapper(method, 0.5)
    assert swapping.examples(histories_of([one_visit, equal_visits])) is None
    with seeded():
        histories, labels = swapping.examples(histories_of([one_visit, swappable, equal_visits] * 1000))
    assert len(labels) == 1000
    assert labels.tolist() == [visits != swappable for visits in as_lists(histories)]
    assert labels.float().mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rate", [0.2, 0.8])
def test_the_rate_is_the_share_that_moves(method, rate):
    visits = np.arange(4, 64).reshape(20, 3).tolist()
    histories = histories_of([visits] * 50)
    with seeded():
        swapped = as_lists(Swapper.for_objective(method, rate, histories, 64).swap(histories))
    moved = [sum(len(set(new) - set(old)) for new, old in zip(row, visits, strict=True)) for row in swapped]
    assert moved == [round(60 * rate)] * 50
