"""Properties of the network: cached decoding, packing, padding and dropout."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hrn_jax.models.hrn.backbones import T5Backbone
from hrn_jax.models.hrn.fusion import PackedTrees
from hrn_jax.models.hrn.init import completed
from hrn_jax.nn.dropout import Dropout, no_dropout
from hrn_jax.nn.execution import Execution
from hrn_jax.nn.t5 import T5Config
from tests.runs import random_weights

T5 = T5Config(vocab_size=40, d_model=16, d_ff=24, num_heads=2, d_kv=8, num_layers=2, num_decoder_layers=2)
SIZES = T5Backbone(vocab_size=40, output_size=30, pooled_tokens=4, t5=T5)
UMT5 = dataclasses.replace(SIZES, t5=dataclasses.replace(T5, per_layer_relative_bias=True))
WEIGHTS = random_weights(SIZES)
RANDOM = np.random.default_rng(1)
LENGTHS = np.array([[12, 7], [9, 0]])
PARAGRAPHS = RANDOM.integers(1, 40, (2, 2, 12)) * (np.arange(12) < LENGTHS[..., None])
TOKENS = RANDOM.integers(0, 40, (2, 20))
ONE_SEQUENCE, SUBJECTS = np.ones_like(TOKENS), np.full_like(TOKENS, 38)


def logits(
    tokens=TOKENS,
    segments=ONE_SEQUENCE,
    *,
    paragraphs=PARAGRAPHS,
    lengths=LENGTHS,
    rate=0.0,
    subjects=SUBJECTS,
    absorbs=False,
):
    dropout = Dropout(np.uint32([5, 6]), rate)
    return _logits(SIZES, WEIGHTS, paragraphs, lengths, tokens, segments, subjects, dropout, absorbs=absorbs)


@jax.jit(static_argnums=0, static_argnames="absorbs")
def _logits(sizes, weights, paragraphs, lengths, tokens, segments, subjects, dropout, *, absorbs=False):
    model = sizes.network(weights, Execution(kernel="tiled", absorbs_cross_kv=absorbs))
    return model.score(model.encode(paragraphs, lengths, dropout), tokens, segments, subjects, dropout)


def decoder_of(backbone, weights, absorbs=False):
    network = backbone.network(weights, Execution(absorbs_cross_kv=absorbs))
    encoded = network.encode_for_decoding(jnp.asarray(PARAGRAPHS), jnp.asarray(LENGTHS))
    return network.incremental_decoder(network.decoder_weights(), encoded)


@pytest.mark.parametrize(("backbone", "absorbs"), [(SIZES, False), (UMT5, False), (SIZES, True)])
def test_stepwise_logits_after_prompts_of_unequal_length_equal_teacher_forced_logits(backbone, absorbs):
    pairs, ends = np.stack([TOKENS, TOKENS[:, ::-1]], axis=1), np.array([[0, 8], [5, 3]])  # Two share each reading.
    weights, subjects = random_weights(backbone), jnp.asarray(SUBJECTS[:, :2])

    @jax.jit
    def stepwise(weights):
        decoder = decoder_of(backbone, weights, absorbs)

        def step(caches, positions):
            tokens = jnp.take_along_axis(pairs, positions[..., None], -1)[..., 0]
            scores, caches, _ = decoder.step(tokens, positions, subjects, caches)
            return caches, scores

        prompts = jnp.where(np.arange(8) < ends[..., None], pairs[..., :8], 0)
        return jax.lax.scan(step, decoder.prefill(prompts, subjects, ends, 20), ends + np.arange(12)[:, None, None])[1]

    found = stepwise(weights)
    for (reading, sequence), end in np.ndenumerate(ends):
        inputs = PARAGRAPHS, LENGTHS, pairs[:, sequence], ONE_SEQUENCE, SUBJECTS, no_dropout()
        expected = _logits(backbone, weights, *inputs)[reading, end : end + 12]
        np.testing.assert_allclose(found[:, reading, sequence], expected, atol=2e-5)


def test_a_tree_with_one_branch_gives_the_stepwise_logits_and_attention_where_it_is_asked():
    asked, positions = np.array([[19, 0, 7], [3, 3, 12]]), np.tile(np.arange(20), (2, 1))

    @jax.jit
    def both(weights):
        decoder, subjects = decoder_of(UMT5, weights), jnp.asarray(SUBJECTS[:, :1])
        trees = PackedTrees(*map(jnp.asarray, (TOKENS, positions, np.full_like(TOKENS, 20), SUBJECTS, asked)))

        def step(caches, inputs):
            scores, caches, attended = decoder.step(*inputs, subjects, caches)
            return caches, (scores, attended)

        caches = decoder.prefill(jnp.asarray(TOKENS[:, None, :1]), subjects, np.ones((len(TOKENS), 1), int), 20)
        stepwise = jax.lax.scan(step, caches, (TOKENS.T[..., None], positions.T[..., None]))[1]
        return decoder.score_trees(trees, jnp.arange(UMT5.output_size)), stepwise

    for found, stepwise in zip(*both(random_weights(UMT5)), strict=True):
        np.testing.assert_allclose(found, stepwise[asked, np.arange(2)[:, None], 0], atol=1e-4)


def test_absorbing_the_cross_attentions_kernels_changes_neither_logits_nor_attention():
    trees = TOKENS, np.tile(np.arange(20), (2, 1)), np.full_like(TOKENS, 20), SUBJECTS, np.array([[19, 0], [3, 12]])

    @jax.jit(static_argnums=0)
    def scored(absorbs, weights):
        return decoder_of(SIZES, weights, absorbs).score_trees(PackedTrees(*map(jnp.asarray, trees)), jnp.arange(30))

    for found, expected in zip(scored(True, WEIGHTS), scored(False, WEIGHTS), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_cpu_encodes_long_readings_in_turn_and_skips_the_spare_ones():
    network = SIZES.network(jax.device_put(WEIGHTS), Execution(kernel="tiled", absorbs_cross_kv=True))
    paragraphs, lengths = np.random.default_rng(2).integers(1, 40, (3, 2, 128)), np.array([[128, 9], [70, 0], [0, 0]])
    found = jax.jit(network.encode_for_decoding)(paragraphs, lengths)
    expected = jax.jit(network.encode)(paragraphs, lengths, Dropout(np.zeros(3, np.uint32), 0.0))
    np.testing.assert_allclose(found.source[:2], expected.source[:2], atol=2e-5)
    assert expected.source[2].any() and not found.source[2].any()


def test_no_packed_sequence_sees_another():
    segments = np.tile(np.repeat([1, 2], [8, 12]), (2, 1))
    packed = logits(TOKENS, segments)
    other_answer = np.where(segments == 1, (TOKENS + 1) % 40, TOKENS)
    np.testing.assert_array_equal(logits(other_answer, segments)[:, 8:], packed[:, 8:])
    np.testing.assert_allclose(logits(np.roll(TOKENS, -8, axis=1))[:, :12], packed[:, 8:], atol=2e-5)
    assert not np.allclose(logits(other_answer)[:, 8:], logits()[:, 8:], atol=1e-3)  # Unpacked, it would be seen.


@pytest.mark.parametrize("absorbs", [False, True])
def test_padding_changes_nothing_even_under_dropout(absorbs):
    padded = {"paragraphs": np.pad(PARAGRAPHS, ((0, 0), (0, 1), (0, 4))), "lengths": np.pad(LENGTHS, ((0, 0), (0, 1)))}
    unpadded = logits(rate=0.3, absorbs=absorbs)
    np.testing.assert_allclose(logits(**padded, rate=0.3, absorbs=absorbs), unpadded, atol=1e-4)
    assert not np.allclose(unpadded, logits(), atol=0.1)


def test_pooled_mentions_leave_a_pretrained_model_undisturbed_until_trained():
    plain = dataclasses.replace(SIZES, pooled_tokens=0)
    weights = random_weights(plain)
    inputs = PARAGRAPHS, LENGTHS, TOKENS, ONE_SEQUENCE, SUBJECTS, no_dropout()
    np.testing.assert_allclose(
        _logits(SIZES, completed(weights, SIZES), *inputs), _logits(plain, weights, *inputs), atol=1e-6
    )
    assert not np.allclose(logits(subjects=np.zeros_like(SUBJECTS)), logits(), atol=1e-2)


def test_dropout_is_shared_along_the_sequence_and_independent_otherwise():
    dropout = Dropout(jnp.arange(200, dtype=jnp.uint32), 0.25)
    first, second = (np.asarray(dropout.at(site).features(jnp.ones((200, 2, 500)))) for site in (0, 1))
    np.testing.assert_array_equal(first[:, 0], first[:, 1])
    first, second = first[:, 0], second[:, 0]
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.005)
    assert first.mean() == pytest.approx(1, abs=0.01)
    for a, b in ((first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.012


def test_a_deeply_nested_dropout_is_hashed_once():
    def program(seeds):
        return Dropout(seeds, 0.1).at(0).at(1).at(2).at(3).at(4).at(5).features(jnp.ones((1, 2, 8)))

    assert str(jax.make_jaxpr(program)(np.uint32([7]))).count("shift_right") == 3
