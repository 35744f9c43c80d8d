"""Adam, with a rate for each part of a network."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from toobert.network.model import Classifier, layers_from_top
from toobert.settings import Schedule

MAX_GRADIENT_NORM = 1.0
KEY_CODES_RATE = 2.0
STATE = ("exp_avg", "exp_avg_sq", "step")


@dataclass(frozen=True)
class Group:
    weights: list[nn.Parameter]
    rate: float
    epsilon: float = 1e-8
    decays: bool = True


def groups_of(network: nn.Module, schedule: Schedule, rate_share: float) -> list[Group]:
    """`rate_share` slows the weights that have a good start. Hazards and key codes never have one."""
    rate, fresh = schedule.learning_rate, []
    if isinstance(network, Classifier) and network.hazards:
        fresh.append(Group(list(network.hazards.parameters()), rate))
    if isinstance(network, Classifier) and network.key_codes:
        # They have a lasso penalty in place of decay.
        fresh.append(Group(list(network.key_codes.parameters()), KEY_CODES_RATE * rate, decays=False))
    layers, taken = layers_from_top(network), {weight for group in fresh for weight in group.weights}
    return fresh + [
        Group(
            [weight for weight in layer if weight not in taken],
            rate * rate_share * schedule.layer_decay**depth,
            schedule.embedding_epsilon if 0 < depth == len(layers) - 1 else 1e-8,
        )
        for depth, layer in enumerate(layers)
    ]


class Optimiser:
    """PyTorch's optimiser classes load its compiler, which takes longer than a small study trains."""

    def __init__(self, network: nn.Module, schedule: Schedule, rate_share: float = 1.0) -> None:
        self.groups, self.is_decoupled = (
            groups_of(network, schedule, rate_share),
            schedule.decoupled_weight_decay,
        )
        self.state: dict[Tensor, dict[str, Tensor]] = {}

    @torch.no_grad()
    def step(self, rate_share: float, decay: float) -> None:
        """Uses up the gradients. A weight that has none stays as it is."""
        gradients = {one: one.grad for group in self.groups for one in group.weights if one.grad is not None}
        norm = nn.utils.get_total_norm(gradients.values(), foreach=True)
        clipping = (norm / MAX_GRADIENT_NORM).clamp(min=1).float()
        for weight in gradients:
            weight.grad = None
            if not self.state.get(weight):
                zeros = torch.zeros_like(weight), torch.zeros_like(weight), weight.new_zeros(())
                self.state[weight] = dict(zip(STATE, zeros, strict=True))
        for group in self.groups:
            weights: list[Tensor] = [weight for weight in group.weights if weight in gradients]
            means, squares, steps = ([self.state[weight][name] for weight in weights] for name in STATE)
            adam(
                weights,
                [gradients[weight] for weight in weights],  # type: ignore[index]
                means,
                squares,
                [],
                steps,
                fused=True,
                grad_scale=clipping,
                decoupled_weight_decay=self.is_decoupled,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=group.rate * rate_share,
                weight_decay=decay * group.decays,
                eps=group.epsilon,
                maximize=False,
            )
