"""Properties of the network: cached decoding, packing, padding, dropout and the kernel check."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hrn_jax.models.hrn.decoding import IncrementalDecoder, by_layer, decoder_layers
from hrn_jax.models.hrn.fusion import assemble
from hrn_jax.models.hrn.initialization import completed
from hrn_jax.models.hrn.trees import Trees, score_trees
from hrn_jax.nn import attention
from hrn_jax.nn.architecture import Architecture
from hrn_jax.nn.dropout import Dropout, no_dropout
from hrn_jax.nn.execution import Execution, checked_kernel
from tests.runs import random_weights

SIZES = Architecture(
    vocab_size=40, output_size=30, d_model=16, d_ff=24, num_heads=2, d_kv=8, num_layers=2, num_decoder_layers=2,
    pooled_tokens=4
)  # fmt: skip
WEIGHTS = random_weights(SIZES)
RANDOM = np.random.default_rng(1)
LENGTHS = np.array([[12, 7], [9, 0]])
PARAGRAPHS = RANDOM.integers(1, 40, (2, 2, 12)) * (np.arange(12) < LENGTHS[..., None])
TOKENS = RANDOM.integers(0, 40, (2, 20))
ONE_SEQUENCE, SUBJECTS = np.ones_like(TOKENS), np.full_like(TOKENS, 38)


def logits(
    tokens=TOKENS, segments=ONE_SEQUENCE, *, paragraphs=PARAGRAPHS, lengths=LENGTHS, rate=0.0, subjects=SUBJECTS
):
    return _logits(SIZES, WEIGHTS, paragraphs, lengths, tokens, segments, subjects, Dropout(np.uint32([5, 6]), rate))


@jax.jit(static_argnums=0)
def _logits(sizes, weights, paragraphs, lengths, tokens, segments, subjects, dropout):
    model = assemble(sizes, Execution(kernel="tiled"), weights)
    return model(model.encode(paragraphs, lengths, dropout), tokens, segments, subjects, dropout)


def test_stepwise_logits_after_prompts_of_unequal_length_equal_teacher_forced_logits():
    pairs, ends = np.stack([TOKENS, TOKENS[:, ::-1]], axis=1), np.array([[0, 8], [5, 3]])  # Two share each reading.

    @jax.jit
    def stepwise(weights):
        model = assemble(SIZES, Execution(), weights)
        encoded = model.encode(jnp.asarray(PARAGRAPHS), jnp.asarray(LENGTHS), no_dropout())
        decoder = IncrementalDecoder(model, decoder_layers(model), by_layer(encoded), jnp.asarray(SUBJECTS[:, :2]), 20)

        def step(caches, positions):
            scores, caches, _ = decoder(jnp.take_along_axis(pairs, positions[..., None], -1)[..., 0], positions, caches)
            return caches, scores

        prompts = jnp.where(np.arange(8) < ends[..., None], pairs[..., :8], 0)
        return jax.lax.scan(step, decoder.prefill(prompts, 2), ends + np.arange(12)[:, None, None])[1]

    found = stepwise(WEIGHTS)
    for (reading, place), end in np.ndenumerate(ends):
        expected = logits(pairs[:, place])[reading, end : end + 12]
        np.testing.assert_allclose(found[:, reading, place], expected, atol=2e-5)


def test_a_tree_with_one_branch_gives_the_stepwise_logits_and_attention_where_it_is_asked():
    asked, places = np.array([[19, 0, 7], [3, 3, 12]]), np.tile(np.arange(20), (2, 1))

    @jax.jit
    def both(weights):
        model = assemble(SIZES, Execution(), weights)
        encoded = by_layer(model.encode(jnp.asarray(PARAGRAPHS), jnp.asarray(LENGTHS), no_dropout()))
        trees = Trees(*map(jnp.asarray, (TOKENS, places, np.full_like(TOKENS, 20), SUBJECTS, asked)))
        decoder = IncrementalDecoder(model, decoder_layers(model), encoded, jnp.asarray(SUBJECTS[:, :1]), 20)

        def step(caches, inputs):
            scores, caches, attended = decoder(*inputs, caches)
            return caches, (scores, attended)

        caches = decoder.prefill(jnp.asarray(TOKENS[:, None, :1]), 1)
        stepwise = jax.lax.scan(step, caches, (TOKENS.T[..., None], places.T[..., None]))[1]
        return score_trees(model, decoder_layers(model), encoded, trees, jnp.arange(SIZES.output_size)), stepwise

    for found, stepwise in zip(*both(WEIGHTS), strict=True):
        np.testing.assert_allclose(found, stepwise[asked, np.arange(2)[:, None], 0], atol=1e-4)


def test_no_packed_sequence_sees_another():
    segments = np.tile(np.repeat([1, 2], [8, 12]), (2, 1))
    packed = logits(TOKENS, segments)
    other_answer = np.where(segments == 1, (TOKENS + 1) % 40, TOKENS)
    np.testing.assert_array_equal(logits(other_answer, segments)[:, 8:], packed[:, 8:])
    np.testing.assert_allclose(logits(np.roll(TOKENS, -8, axis=1))[:, :12], packed[:, 8:], atol=2e-5)
    assert not np.allclose(logits(other_answer)[:, 8:], logits()[:, 8:], atol=1e-3)  # Unpacked, it would be seen.


def test_padding_changes_nothing_even_under_dropout():
    padded = {"paragraphs": np.pad(PARAGRAPHS, ((0, 0), (0, 1), (0, 4))), "lengths": np.pad(LENGTHS, ((0, 0), (0, 1)))}
    np.testing.assert_allclose(logits(**padded, rate=0.3), logits(rate=0.3), atol=1e-4)
    assert not np.allclose(logits(rate=0.3), logits(), atol=0.1)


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


def _without_bias_gradient(queries, keys, values, bias, lengths):
    return attention._plain(queries, keys, values, jax.lax.stop_gradient(bias), lengths)


def _nan_when_empty(queries, keys, values, bias, lengths):
    return attention._plain(queries, keys, values, bias, lengths) / (lengths > 0)[:, None, None, None]


def _blind_to_padding(queries, keys, values, bias, lengths):
    return attention._plain(queries, keys, values, bias, lengths * 0 + keys.shape[2])


@pytest.mark.parametrize(
    ("kernel", "complaint"),
    [
        (_without_bias_gradient, "disagrees with it in: bias gradient"),
        (_nan_when_empty, "disagrees with it in: output"),
        (_blind_to_padding, "disagrees with it in: output"),
        (attention._cudnn, "failed"),  # There is no GPU here.
    ],
)
def test_a_faulty_fused_kernel_is_replaced_and_named(monkeypatch, logged, kernel, complaint):
    monkeypatch.setattr(attention, "_cudnn", kernel)
    assert checked_kernel("cudnn", heads=2, head_size=8, length=32) == "plain"
    assert f"the cudnn kernel {complaint}" in logged()


def test_a_sound_kernel_is_kept(logged):
    assert checked_kernel("tiled", heads=2, head_size=8, length=32) == "tiled"
    assert not logged()
