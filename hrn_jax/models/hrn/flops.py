"""The arithmetic that a forward pass needs, padding aside. Training takes three times as much."""

from collections.abc import Sequence

from hrn_jax.nn.architecture import Architecture


def forward_flops(architecture: Architecture, paragraphs: Sequence[int], sequences: Sequence[int]) -> int:
    """For one reading, given the lengths of its paragraphs and of its decoder sequences."""
    inner = architecture.heads * architecture.head_size
    projection, feed_forward = architecture.width * inner, 3 * architecture.width * architecture.hidden
    source, target = sum(paragraphs), sum(sequences)
    encoder = source * (4 * projection + feed_forward) + 2 * inner * sum(length**2 for length in paragraphs)
    decoder = target * (6 * projection + feed_forward) + inner * sum(length**2 for length in sequences)
    cross_attention = 2 * source * projection + 2 * inner * source * target
    head = target * architecture.width * architecture.outputs
    return 2 * (
        architecture.encoder_layers * encoder + architecture.decoder_layers * (decoder + cross_attention) + head
    )
