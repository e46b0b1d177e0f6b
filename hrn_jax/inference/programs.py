"""The two compiled programs of prediction. Each device runs them on its own readings."""

import functools
from typing import NamedTuple

import jax
from jax import Array
from jax.sharding import AbstractMesh, Mesh

from hrn_jax.chain.grammar import Grammar
from hrn_jax.model.architecture import Architecture, Execution
from hrn_jax.model.decoding import Decoded, Prompts, decode
from hrn_jax.model.dropout import no_dropout
from hrn_jax.model.fusion import Memory, Weights, assemble
from hrn_jax.model.sharding import BY_DEVICE, REPLICATED
from hrn_jax.model.stepping import by_layer


class Target(NamedTuple):
    """What a program is compiled for."""

    architecture: Architecture
    execution: Execution
    mesh: Mesh | AbstractMesh


@functools.partial(jax.jit, static_argnums=0)
def read_step(target: Target, weights: Weights, paragraphs: Array, lengths: Array) -> Memory:
    @jax.shard_map(mesh=target.mesh, in_specs=(REPLICATED, BY_DEVICE, BY_DEVICE), out_specs=BY_DEVICE, check_vma=False)
    def on_device(weights: Weights, paragraphs: Array, lengths: Array) -> Memory:
        model = assemble(target.architecture, target.execution, weights)
        return by_layer(model.read(paragraphs, lengths, no_dropout()))

    with jax.default_matmul_precision(target.execution.matmul_precision):
        return on_device(weights, paragraphs, lengths)


@functools.partial(jax.jit, static_argnums=(0, 1))
def decode_step(
    target: Target, answer_tokens: int, weights: Weights, grammar: Grammar, memory: Memory, prompts: Prompts
) -> Decoded:
    specs = (REPLICATED, REPLICATED, BY_DEVICE, BY_DEVICE)

    @jax.shard_map(mesh=target.mesh, in_specs=specs, out_specs=BY_DEVICE, check_vma=False)
    def on_device(weights: Weights, grammar: Grammar, memory: Memory, prompts: Prompts) -> Decoded:
        model = assemble(target.architecture, target.execution, weights)
        return decode(model, memory, prompts, grammar, answer_tokens=answer_tokens)

    with jax.default_matmul_precision(target.execution.matmul_precision):
        return on_device(weights, grammar, memory, prompts)
