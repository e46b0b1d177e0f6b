"""AdamW with clipping, warm-up and linear decay, and the state that it updates."""

import dataclasses
from typing import Any, NamedTuple, Self

import optax
from jax import Array

from hrn_jax.config import Train
from hrn_jax.models.hrn.fusion import Params
from hrn_jax.storage.checkpoints import Parts

_TABLES = ("embedding", "head", "encoder.relative_bias.table", "decoder.relative_bias.table")


class State(NamedTuple):
    weights: Params
    adam: optax.ScaleByAdamState

    def to_parts(self) -> Parts:
        """Plain names, so that a checkpoint does not depend on how optax nests its state."""
        adam: Any = self.adam
        return {"weights": self.weights, "mean": adam.mu, "variance": adam.nu, "steps": {"count": adam.count}}

    @classmethod
    def from_parts(cls, parts: Parts) -> Self:
        return cls(parts["weights"], optax.ScaleByAdamState(parts["steps"]["count"], parts["mean"], parts["variance"]))


class Rates(NamedTuple):
    """An argument of the step, so that runs of any length and learning rate share one compiled program."""

    general: Any
    embedding: Any


@dataclasses.dataclass(frozen=True)
class AdamW:
    clip_norm: float
    weight_decay: float

    def start(self, weights: Params) -> State:
        adam: Any = optax.scale_by_adam().init(weights)
        return State(weights, adam)

    def update(self, state: State, gradient: Params, rates: Rates) -> State:
        decayed = {name: not name.endswith("norm.scale") for name in state.weights}
        clip, decay = optax.clip_by_global_norm(self.clip_norm), optax.add_decayed_weights(self.weight_decay, decayed)
        chain = optax.chain(clip, optax.scale_by_adam(), decay)
        states = (clip.init(state.weights), state.adam, decay.init(state.weights))
        directions: Any
        directions, (_, adam, _) = chain.update(gradient, states, state.weights)  # type: ignore[misc,str-unpack]

        def move(name: str, weight: Array) -> Array:
            return weight - (rates.embedding if name in _TABLES else rates.general) * directions[name]

        return State({name: move(name, weight) for name, weight in state.weights.items()}, adam)  # type: ignore[arg-type]


def rates_at(step: int, steps: int, settings: Train) -> Rates:
    """Steps count from 1. Neither the first nor the last has a rate of 0, which would waste it."""
    warmup = max(1, round(settings.warmup_share * steps))
    share = min(step / warmup, (steps - step + 1) / (steps - warmup + 1))
    return Rates(share * settings.learning_rate, share * (settings.embedding_learning_rate or settings.learning_rate))
