"""AdamW with clipping, warm-up and linear decay."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import optax

from hrn_jax.config import Train
from hrn_jax.models.objective import ParamGroup
from hrn_jax.models.seam import Params, TrainState


class Rates(NamedTuple):
    """An argument of the step, so that runs of any length and learning rate share one compiled program."""

    general: Any
    embedding: Any
    encoder: Any


@dataclasses.dataclass(frozen=True)
class AdamW:
    """Its state has plain names, so that a checkpoint does not depend on how optax nests its own."""

    clip_norm: float
    weight_decay: float
    group_of: Callable[[str], ParamGroup]

    def start(self, params: Params) -> TrainState:
        return _state(params, optax.scale_by_adam().init(params))

    def update(self, state: TrainState, gradient: Params, rates: Rates) -> TrainState:
        params = state["weights"]
        groups = {name: self.group_of(name) for name in params}
        clip = optax.clip_by_global_norm(self.clip_norm)
        decay = optax.add_decayed_weights(self.weight_decay, {name: group.decayed for name, group in groups.items()})
        descend = optax.partition(
            {name: optax.scale_by_learning_rate(rate) for name, rate in rates._asdict().items()},
            {name: group.rate for name, group in groups.items()},
        )
        adam = optax.ScaleByAdamState(state["steps"]["count"], state["mean"], state["variance"])
        states = (clip.init(params), adam, decay.init(params), descend.init(params))  # Only Adam's holds anything.
        chain: Any = optax.chain(clip, optax.scale_by_adam(), decay, descend)
        updates, (_, adam, _, _) = chain.update(gradient, states, params)
        return _state(optax.apply_updates(params, updates), adam)


def rates_at(step: int, steps: int, settings: Train) -> Rates:
    """Steps count from 1. Neither the first nor the last has a rate of 0, which would waste it."""
    warmup = max(1, round(settings.warmup_share * steps))
    share = min(step / warmup, (steps - step + 1) / (steps - warmup + 1))
    peaks = (settings.learning_rate, settings.embedding_learning_rate, settings.encoder_learning_rate)
    return Rates(*(share * (peak or settings.learning_rate) for peak in peaks))


def _state(params: Any, adam: Any) -> TrainState:
    return {"weights": params, "mean": adam.mu, "variance": adam.nu, "steps": {"count": adam.count}}
