"""The arithmetic that a forward pass needs, padding aside. Training takes three times as much."""

from collections.abc import Sequence

from hrn_jax.nn.architecture import Architecture


def forward_flops(architecture: Architecture, paragraphs: Sequence[int], sequences: Sequence[int]) -> int:
    """For one reading, given the lengths of its paragraphs and of its decoder sequences."""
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
