"""The compiled programs of prediction. Each device runs them on its own readings."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import AbstractMesh, Mesh

from hrn_jax.chain.grammar import Grammar
from hrn_jax.hardware.sharding import BY_DEVICE, REPLICATED
from hrn_jax.models.hrn.decoding import Decoded, IncrementalDecoder, Prompts, by_layer, decode, decoder_layers
from hrn_jax.models.hrn.fusion import EncoderOutputs, FusionInDecoder, assemble
from hrn_jax.models.hrn.trees import Trees, score_trees
from hrn_jax.models.seam import Params
from hrn_jax.nn.architecture import Architecture
from hrn_jax.nn.dropout import no_dropout
from hrn_jax.nn.execution import Execution
from hrn_jax.nn.t5 import DecoderLayer


class Target(NamedTuple):
    """What a program is compiled for."""

    architecture: Architecture
    execution: Execution
    mesh: Mesh | AbstractMesh

    def model(self, params: Params) -> FusionInDecoder:
        return assemble(self.architecture, self.execution, params)

    def on_each_device(self, function: Callable[..., Any], shared: Any, *by_reading: Any) -> Any:
        in_specs = (REPLICATED, *[BY_DEVICE] * len(by_reading))
        mapped = jax.shard_map(function, mesh=self.mesh, in_specs=in_specs, out_specs=BY_DEVICE, check_vma=False)
        with jax.default_matmul_precision(self.execution.matmul_precision):
            return mapped(shared, *by_reading)


class Loaded(NamedTuple):
    """What stays on each device from one batch to the next."""

    params: Params
    layers: list[DecoderLayer]  # From `layers_step`.
    grammar: Grammar


@functools.partial(jax.jit, static_argnums=0)
def layers_step(target: Target, params: Params) -> list[DecoderLayer]:
    return decoder_layers(target.model(params))


@functools.partial(jax.jit, static_argnums=0)
def encode_step(target: Target, params: Params, paragraphs: Array, lengths: Array) -> EncoderOutputs:
    def encode(params: Params, paragraphs: Array, lengths: Array) -> EncoderOutputs:
        return by_layer(target.model(params).encode(paragraphs, lengths, no_dropout()))

    return target.on_each_device(encode, params, paragraphs, lengths)


@functools.partial(jax.jit, static_argnums=0)
def select_step(target: Target, encoded: EncoderOutputs, row: Array) -> EncoderOutputs:
    """A batch of one reading, with a copy for each device."""
    copies = jax.tree.map(lambda array: array[jnp.full(target.mesh.size, row)], encoded)
    return jax.lax.with_sharding_constraint(copies, jax.NamedSharding(target.mesh, BY_DEVICE))


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def decode_step(
    target: Target, steps: int, answer_tokens: int, loaded: Loaded, encoded: EncoderOutputs, prompts: Prompts
) -> Decoded:
    def answer(loaded: Loaded, encoded: EncoderOutputs, prompts: Prompts) -> Decoded:
        length = prompts.tokens.shape[-1] + steps
        decoder = IncrementalDecoder(target.model(loaded.params), loaded.layers, encoded, prompts.subjects, length)
        return decode(decoder, prompts, loaded.grammar, steps=steps, answer_tokens=answer_tokens)

    return target.on_each_device(answer, loaded, encoded, prompts)


@functools.partial(jax.jit, static_argnums=0)
def score_step(target: Target, loaded: Loaded, encoded: EncoderOutputs, trees: Trees) -> tuple[Array, Array]:
    def score(loaded: Loaded, encoded: EncoderOutputs, trees: Trees) -> tuple[Array, Array]:
        pieces = jnp.asarray(loaded.grammar.pieces)
        return score_trees(target.model(loaded.params), loaded.layers, encoded, trees, pieces)

    return target.on_each_device(score, loaded, encoded, trees)
