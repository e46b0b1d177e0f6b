"""Runs HRN's network on a T5's weights, for the comparisons with Hugging Face."""

import jax
import jax.numpy as jnp

from hrn_jax.models.hrn.backbones import T5Backbone
from hrn_jax.nn.dropout import no_dropout
from hrn_jax.nn.execution import Execution


def our_logits(config, weights, paragraphs, lengths, decoder_input, **execution):
    backbone = T5Backbone(vocab_size=config.vocab_size, output_size=config.vocab_size, t5=config)

    @jax.jit
    def logits(weights):
        model = backbone.network(weights, Execution(**execution))
        encoded = model.encode(jnp.asarray(paragraphs), jnp.asarray(lengths), no_dropout())
        return model.score(
            encoded, decoder_input, jnp.ones_like(decoder_input), jnp.zeros_like(decoder_input), no_dropout()
        )

    return logits(weights)
