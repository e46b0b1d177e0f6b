"""The arithmetic and the memory that a pass through the network needs, padding aside."""

from collections.abc import Sequence

from hrn_jax.nn.architecture import Architecture


def forward_flops(architecture: Architecture, paragraphs: Sequence[int], sequences: Sequence[int]) -> int:
    """For one reading, given the lengths of its paragraphs and of its decoder sequences. Training takes 3 times it."""
    inner = architecture.num_heads * architecture.d_kv
    projection, feed_forward = architecture.d_model * inner, 3 * architecture.d_model * architecture.d_ff
    source, target = sum(paragraphs), sum(sequences)
    pairs = sum(length**2 for length in paragraphs)
    if bert := architecture.bert:
        per_token = 4 * bert.hidden_size**2 + 2 * bert.hidden_size * bert.intermediate_size
        encoder = bert.num_hidden_layers * (source * per_token + 2 * bert.hidden_size * pairs)
    else:
        encoder = architecture.num_layers * (source * (4 * projection + feed_forward) + 2 * inner * pairs)
    decoder = target * (6 * projection + feed_forward) + inner * sum(length**2 for length in sequences)
    cross_attention = 2 * source * architecture.d_encoder * inner + 2 * inner * source * target
    head = target * architecture.d_model * architecture.output_size
    return 2 * (encoder + architecture.num_decoder_layers * (decoder + cross_attention) + head)


def activation_bytes(architecture: Architecture, paragraph_tokens: int) -> int:
    """About what the backward pass needs for each token of a fact, in bfloat16 with no rematerialization."""
    bert, inner = architecture.bert, architecture.num_heads * architecture.d_kv
    layers = bert.num_hidden_layers if bert else architecture.num_layers
    feed_forward = bert.intermediate_size if bert else architecture.d_ff
    encoder = layers * (28 * architecture.d_encoder + 8 * feed_forward)
    one_layers_attention = 10 * architecture.encoder_heads[0] * paragraph_tokens
    return encoder + one_layers_attention + architecture.num_decoder_layers * 16 * inner
