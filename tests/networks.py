"""Runs HRN's network on a T5's weights, for the comparisons with Hugging Face."""

import dataclasses

import jax
import jax.numpy as jnp

from hrn_jax.models.hrn.fusion import assemble
from hrn_jax.nn.architecture import Architecture
from hrn_jax.nn.dropout import no_dropout
from hrn_jax.nn.execution import Execution


def our_logits(config, weights, paragraphs, lengths, decoder_input, **execution):
    architecture = Architecture(**dataclasses.asdict(config), output_size=config.vocab_size)

    @jax.jit
    def logits(weights):
        model = assemble(architecture, Execution(**execution), weights)
        encoded = model.encode(jnp.asarray(paragraphs), jnp.asarray(lengths), no_dropout())
        return model(encoded, decoder_input, jnp.ones_like(decoder_input), jnp.zeros_like(decoder_input), no_dropout())

    return logits(weights)
