from copy import deepcopy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

from benchmarks.pretraining import plain_encoding, plain_layer, plain_mlm_loss
from ehrcommon.errors import UserError
from tests.toobert.cohorts import histories_of, vocabulary_of
from toobert.devices import seeded
from toobert.inputs.histories import PAD
from toobert.inputs.timing import patient_facts
from toobert.inputs.tokens import lay_out
from toobert.network.inference import score, score_folds
from toobert.network.kernels import code_loss
from toobert.network.kernels.dropout import Dropout
from toobert.network.kernels.recurrent import BiGRU
from toobert.network.key_codes import KeyCodes
from toobert.network.model import Classifier
from toobert.objectives.pretrainer import Pretrainer
from toobert.objectives.swaps import Swapper
from toobert.settings import ModelSettings, Schedule, resolve_settings
from toobert.training.optimiser import Optimiser
from toobert.training.pretraining import Examples

TOKENS = 50
VOCABULARY = vocabulary_of(TOKENS)


@pytest.fixture(autouse=True)
def _seed():
    with seeded():
        yield


@pytest.fixture
def histories():
    random = np.random.default_rng(0)

    def visit():
        return random.choice(np.arange(4, TOKENS), random.integers(1, 12), replace=False).tolist()

    return histories_of([[visit() for _ in range(random.integers(1, 9))] for _ in range(24)])


def with_time(network):
    """Its weights start at zero, where a wrong use of them would not show."""
    torch.nn.init.normal_(network.encoder.embedding.time, std=0.3)
    return network


def plain_summary(reader, sequences):
    states, last = reader.gru(pack_sequence(sequences, enforce_sorted=False))
    return torch.cat([*last, torch.stack([steps.amax(0) for steps in unpack_sequence(states)])], dim=1)


def plain_visits(encoder, histories):
    tokens = lay_out(histories)
    inputs = plain_encoding(encoder, tokens, layers=-1)
    members = F.one_hot(tokens.visits)[:, :, 1:].mT.double()
    slots = encoder.embedding.slots(histories)
    sums = members @ (inputs - slots[torch.arange(len(slots))[:, None], tokens.visits])
    queries = slots[:, 1:] + sums / members.sum(2, keepdim=True).clamp(min=1).sqrt()
    outputs = plain_layer(encoder.stack[-1], queries, inputs, tokens.ids != PAD)
    return [row[:count] for row, count in zip(outputs, histories.visit_counts, strict=True)]


def assert_same_loss_and_gradients(network, fast, plain):
    torch.testing.assert_close(fast, plain, rtol=1e-10, atol=1e-12)
    found, wanted = (torch.autograd.grad(loss, list(network.parameters())) for loss in (fast, plain))
    assert all(gradient.any() for gradient in wanted)
    torch.testing.assert_close(found, wanted, rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize(("objective", "as_paper"), [("rcs", False), ("cvs", True)])
def test_fast_pretraining_equals_a_plain_padded_model(histories, objective, as_paper, depth, monkeypatch):
    monkeypatch.setattr(code_loss, "LOGITS_AT_ONCE", 1)
    network = with_time(
        Pretrainer(
            VOCABULARY, ModelSettings(depth=depth, dropout=0, wide_heads=as_paper, normed_embedding=as_paper)
        )
    ).double()
    swapper = Swapper.for_objective(objective, 0.5, histories, TOKENS)
    masked, swapped = Examples(60, TOKENS, swapper).draw(histories)
    assert len(masked.targets) > code_loss.FEWEST_ROWS
    fast = network(masked, swapped)

    sizes = (2 * (swapped[0].visit_sizes[:, None] / 8).log()).split(swapped[0].visit_counts.tolist())
    visits = [
        torch.cat(parts, 1) for parts in zip(plain_visits(network.encoder, swapped[0]), sizes, strict=True)
    ]
    logits = network.order.head(plain_summary(network.order.reader, visits))
    order_loss = F.binary_cross_entropy_with_logits(logits.flatten(), swapped.labels.double())
    plain = 0.7 * plain_mlm_loss(network, masked) + order_loss
    assert_same_loss_and_gradients(network, 0.7 * fast.mlm_loss + fast.order_loss, plain)


@pytest.mark.parametrize("reads", ["visits", "tokens"])
def test_the_fast_classifier_equals_a_plain_padded_one(histories, reads):
    network = with_time(
        Classifier(
            VOCABULARY,
            ModelSettings(dropout=0, classifier_reads=reads, repeats=True, sums=False, key_codes=0),
        )
    ).double()
    padded = plain_encoding(network.encoder, lay_out(histories))
    sequences = {
        "tokens": [row[:length] for row, length in zip(padded, histories.lengths, strict=True)],
        "visits": plain_visits(network.encoder, histories),
    }
    plain = network.output(network.head(plain_summary(network.reader, sequences[reads])).relu()).flatten()
    plain = plain + patient_facts(histories).double() @ network.fact_weights
    assert_same_loss_and_gradients(network, network(histories).square().sum(), plain.square().sum())


def test_the_gru_path_for_cuda_gives_the_same_summary(monkeypatch):
    reader, vectors, counts = BiGRU(4, 3), torch.randn(11, 4), torch.tensor([2, 0, 5, 1, 3])
    expected = reader(vectors, counts)
    monkeypatch.setattr(reader, "joint_states", reader.library_states)
    torch.testing.assert_close(reader(vectors, counts), expected)


def test_mixed_precision_stays_close_to_float32(histories, monkeypatch):
    """Runs the branches that CUDA takes, under the CPU's autocast."""
    network = Pretrainer(VOCABULARY, ModelSettings(depth=2, dropout=0))
    batch = Examples(60, TOKENS, Swapper(True, 0.5, None)).draw(histories)
    expected = network(*batch)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    with torch.autocast("cpu", torch.bfloat16):
        found = network(*batch)
    (found.mlm_loss + found.order_loss).backward()
    assert torch.stack(found[:2]).tolist() == pytest.approx(torch.stack(expected[:2]).tolist(), rel=0.02)
    assert all(weight.grad.isfinite().all() for weight in network.parameters())


@pytest.mark.parametrize("reads", ["visits", "tokens"])
def test_a_score_does_not_depend_on_the_batch(histories, reads):
    network = with_time(Classifier(VOCABULARY, ModelSettings(classifier_reads=reads, history_limit=40)))
    histories = histories.keep_codes(histories.code_patient != 3)
    alone = [score(network, histories.select(np.array([row])))[0] for row in range(len(histories))]
    assert score(network, histories) == pytest.approx(alone, abs=1e-6)
    assert len(set(alone)) == len(alone)


def test_attention_equals_the_textbook_formula(histories):
    encoder = Pretrainer(VOCABULARY, ModelSettings()).encoder.eval()
    patient = histories.select(np.array([2]))
    weights, ids, _ = encoder.attention(patient)
    inputs, layer = encoder.embedding(lay_out(patient), encoder.embedding.slots(patient))[0], encoder.stack[0]
    queries, keys = (project(inputs).view(len(ids), 2, 24) for project in (layer.query, layer.key))
    torch.testing.assert_close(weights, (torch.einsum("qhw,khw->hqk", queries, keys) / 24**0.5).softmax(2))


def test_dropout_drops_its_share_and_keeps_the_mean():
    dropped = Dropout(0.1)(torch.ones(100_000, 4))
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([0.1] * 4, abs=0.004)
    assert dropped.mean() == pytest.approx(1, abs=0.003)


def test_the_paper_preset_has_the_papers_size_and_rates():
    settings = resolve_settings("paper")
    vocabulary = vocabulary_of(2300).for_model(settings.model)
    classifier, pretrainer = Classifier(vocabulary, settings.model), Pretrainer(vocabulary, settings.model)
    classifier.encoder = pretrainer.encoder
    assert 250_000 < sum(map(torch.numel, {*classifier.parameters(), *pretrainer.parameters()})) < 350_000
    groups = Optimiser(classifier, settings.finetuning).groups
    assert [group.rate for group in groups] == pytest.approx([6e-5, 6e-5 * 0.9, 6e-5 * 0.81])
    assert groups[-1].weights[0] is classifier.encoder.embedding.codes
    assert (settings.finetuning.weight_decay, settings.pretraining.weight_decay) == (0, 0.015)
    assert classifier.encoder.embedding.codes.std().item() == pytest.approx(1, abs=0.02)
    assert {group.rate for group in Optimiser(pretrainer, settings.pretraining).groups} == {7e-5}


@pytest.mark.parametrize("is_decoupled", [True, False])
def test_the_optimiser_equals_clipping_and_pytorchs_adam(is_decoupled):
    ours = torch.nn.Linear(3, 2)
    theirs, inputs = deepcopy(ours), torch.randn(4, 3)
    optimiser = Optimiser(ours, Schedule(decoupled_weight_decay=is_decoupled))
    adam = torch.optim.Adam(theirs.parameters(), 0.005, weight_decay=0.3, decoupled_weight_decay=is_decoupled)
    for scale in (9, 0.01, 2):
        for network in (ours, theirs):
            (scale * network(inputs).square().sum()).backward()
        optimiser.step(0.5, 0.3)
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1)
        adam.step()
        adam.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_every_weight_of_a_classifier_is_optimised_once():
    network = Classifier(VOCABULARY, ModelSettings(), intervals=4)
    weights = [weight for group in Optimiser(network, Schedule()).groups for weight in group.weights]
    assert sorted(map(id, weights)) == sorted(map(id, network.parameters()))


def test_each_key_code_attends_to_those_last_recorded_before_it():
    layer = KeyCodes(TOKENS, 4, reads_time=True)
    layer.choose(torch.tensor([7, 5, 9]), 0)
    scores = (layer.queries @ layer.keys.T).detach().numpy()
    patients = [[[5], [6], [7]], [[5], [7], [5]], [[5, 7], [8]], [[9], [5, 7]], [[6]]]
    expected = [scores[0, 1], scores[1, 0], 0, scores[0, 2] + scores[1, 2], 0]
    assert layer(histories_of(patients)).tolist() == pytest.approx(expected)


@pytest.mark.parametrize("shares_a_reader", [True, False])
def test_folds_score_together_as_they_do_alone(histories, shares_a_reader):
    first = Classifier(VOCABULARY, ModelSettings(), intervals=4)
    second = deepcopy(first)
    torch.nn.init.normal_(second.output.weight if shares_a_reader else second.sums.codes, std=0.1)
    assert first.reads_like(second) == shares_a_reader
    together = score_folds([first, second], histories, 2).logits
    assert together == pytest.approx(np.stack([score(first, histories), score(second, histories)]), abs=1e-4)


def test_heads_divide_the_width_so_that_more_heads_add_no_weights():
    few, many = (Pretrainer(VOCABULARY, ModelSettings(width=64, heads=heads)) for heads in (1, 8))
    assert sum(map(torch.numel, few.parameters())) == sum(map(torch.numel, many.parameters()))
    with pytest.raises(UserError, match="heads must divide width"):
        resolve_settings(model={"heads": 5})
