"""The compiled programs of prediction. Each device runs them on its own readings."""

import functools
from typing import NamedTuple

import jax
from jax import Array
from jax.sharding import AbstractMesh, Mesh

from hrn_jax.chain.grammar import Grammar
from hrn_jax.hardware.sharding import BY_DEVICE, REPLICATED
from hrn_jax.models.hrn.decoding import Decoded, IncrementalDecoder, Prompts, by_layer, decode, decoder_layers
from hrn_jax.models.hrn.fusion import EncoderOutputs, assemble
from hrn_jax.models.seam import Params
from hrn_jax.nn.architecture import Architecture, Execution
from hrn_jax.nn.dropout import no_dropout
from hrn_jax.nn.t5 import DecoderLayer


class Target(NamedTuple):
    """What a program is compiled for."""

    architecture: Architecture
    execution: Execution
    mesh: Mesh | AbstractMesh


class Loaded(NamedTuple):
    """What stays on each device from one batch to the next."""

    params: Params
    layers: list[DecoderLayer]  # From `layers_step`.
    grammar: Grammar


@functools.partial(jax.jit, static_argnums=0)
def encode_step(target: Target, params: Params, paragraphs: Array, lengths: Array) -> EncoderOutputs:
    @jax.shard_map(mesh=target.mesh, in_specs=(REPLICATED, BY_DEVICE, BY_DEVICE), out_specs=BY_DEVICE, check_vma=False)
    def on_device(params: Params, paragraphs: Array, lengths: Array) -> EncoderOutputs:
        model = assemble(target.architecture, target.execution, params)
        return by_layer(model.encode(paragraphs, lengths, no_dropout()))

    with jax.default_matmul_precision(target.execution.matmul_precision):
        return on_device(params, paragraphs, lengths)


@functools.partial(jax.jit, static_argnums=0)
def layers_step(target: Target, params: Params) -> list[DecoderLayer]:
    return decoder_layers(assemble(target.architecture, target.execution, params))


@functools.partial(jax.jit, static_argnums=(0, 1))
def decode_step(
    target: Target, answer_tokens: int, loaded: Loaded, encoded: EncoderOutputs, prompts: Prompts
) -> Decoded:
    @jax.shard_map(mesh=target.mesh, in_specs=(REPLICATED, BY_DEVICE, BY_DEVICE), out_specs=BY_DEVICE, check_vma=False)
    def on_device(loaded: Loaded, encoded: EncoderOutputs, prompts: Prompts) -> Decoded:
        model = assemble(target.architecture, target.execution, loaded.params)
        decoder = IncrementalDecoder(
            model, loaded.layers, encoded, prompts.subjects, prompts.tokens.shape[-1] + answer_tokens
        )
        return decode(decoder, prompts, loaded.grammar, answer_tokens=answer_tokens)

    with jax.default_matmul_precision(target.execution.matmul_precision):
        return on_device(loaded, encoded, prompts)
