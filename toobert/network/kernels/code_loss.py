"""Cross-entropy over the vocabulary, without ever holding all the logits."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# About what fits a core's cache.
LOGITS_AT_ONCE = 2**19
FEWEST_ROWS = 64


def code_loss(head: nn.Linear, vectors: Tensor, targets: Tensor) -> Tensor:
    """`F.cross_entropy(head(vectors), targets)`, in half the time on a CPU."""
    if vectors.is_cuda:
        return F.cross_entropy(head(vectors), targets)
    if not torch.is_grad_enabled():
        pieces = zip(*(own.split(_rows_at_once(head.weight)) for own in (vectors, targets)), strict=True)
        losses = [F.cross_entropy(head(piece), wanted, reduction="sum") for piece, wanted in pieces]
        return torch.stack(losses).sum() / len(targets)
    weight = torch.cat([head.weight, head.bias[:, None]], dim=1)
    return _InPieces.apply(F.pad(vectors, (0, 1), value=1), weight, targets) / len(targets)


def _rows_at_once(weight: Tensor) -> int:
    return max(LOGITS_AT_ONCE // len(weight), FEWEST_ROWS)


class _InPieces(torch.autograd.Function):
    """Takes each piece's gradient while its logits are still in the cache."""

    @staticmethod
    def forward(context: Any, vectors: Tensor, weight: Tensor, targets: Tensor) -> Tensor:
        rows, transposed = _rows_at_once(weight), weight.T.contiguous()
        weight_gradient, vector_gradients, chances = torch.zeros_like(weight), [], []
        for piece, wanted in zip(vectors.split(rows), targets[:, None].split(rows), strict=True):
            errors = (piece @ transposed).softmax(1)
            chances.append(errors.gather(1, wanted))
            errors.scatter_(1, wanted, chances[-1] - 1)
            vector_gradients.append(errors @ weight)
            weight_gradient.addmm_(errors.T, piece)
        context.save_for_backward(torch.cat(vector_gradients), weight_gradient)
        return -torch.cat(chances).clamp(min=torch.finfo(weight.dtype).tiny).log().sum()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        vector_gradient, weight_gradient = context.saved_tensors
        return gradients[0] * vector_gradient, gradients[0] * weight_gradient, None
