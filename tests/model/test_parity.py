"""Our mT5 against Hugging Face's: saved Flax logits, the live PyTorch model, and real weights."""

import jax
import numpy as np
import pytest
import sentencepiece
import transformers

from hrn_jax.nn.t5 import bucket_of
from hrn_jax.pretrained.loader import from_hugging_face, open_pretrained
from tests.model.t5_oracle import EXPECTED, FIXTURE, INPUTS, their_logits
from tests.networks import our_logits


def config_and_weights(source):
    pretrained = open_pretrained(source)
    return pretrained.config, pretrained.read_weights()


@pytest.mark.parametrize("kernel", ["plain", "tiled"])
def test_logits_match_the_saved_flax_model(kernel):
    logits = our_logits(*config_and_weights(FIXTURE), *INPUTS, kernel=kernel)
    np.testing.assert_allclose(logits, EXPECTED["logits"], atol=1e-4, rtol=0)


def test_bfloat16_stays_close_and_gives_float32_logits():
    logits = our_logits(*config_and_weights(FIXTURE), *INPUTS, dtype="bfloat16")
    assert logits.dtype == np.float32
    assert 0 < np.linalg.norm(logits - EXPECTED["logits"]) < 0.03 * np.linalg.norm(EXPECTED["logits"])


@pytest.mark.parametrize(
    "execution",
    [{"kernel": "tiled"}, {"kernel": "tiled", "absorbs_cross_kv": True}, {"kernel": "plain", "rematerialize": True}],
)
def test_gradients_match_pytorch(torch, execution):
    torch.manual_seed(0)
    model = transformers.MT5ForConditionalGeneration(transformers.AutoConfig.from_pretrained(FIXTURE)).eval()
    model.lm_head = torch.nn.Linear(16, 64, bias=False)
    architecture = open_pretrained(FIXTURE).config
    direction = np.random.default_rng(0).normal(size=EXPECTED["logits"].shape).astype(np.float32)
    (their_logits(torch, model, *INPUTS) * torch.tensor(direction)).sum().backward()
    weights = from_hugging_face({name: one.detach().numpy() for name, one in model.named_parameters()}, architecture)
    expected = from_hugging_face({name: one.grad.numpy() for name, one in model.named_parameters()}, architecture)
    found = jax.grad(lambda weights: (our_logits(architecture, weights, *INPUTS, **execution) * direction).sum())(
        weights
    )
    for name, gradient in expected.items():
        np.testing.assert_allclose(found[name], gradient, atol=1e-4 * np.abs(gradient).max(), rtol=0, err_msg=name)


@pytest.mark.parametrize("bidirectional", [True, False])
def test_every_distance_gets_pytorchs_bucket(torch, bidirectional):
    from transformers.models.mt5.modeling_mt5 import MT5Attention

    offsets = np.arange(-1000, 1000)
    expected = MT5Attention._relative_position_bucket(torch.tensor(offsets), bidirectional)
    np.testing.assert_array_equal(
        bucket_of(offsets, open_pretrained(FIXTURE).config, bidirectional=bidirectional), expected
    )


def test_logits_match_pytorch_on_real_flan_t5_small(torch, download):
    name = download("google/flan-t5-small")
    pieces = sentencepiece.SentencePieceProcessor(f"{name}/spiece.model")
    texts = [
        "Who kept watch? " + "One man forced the lock and took the cable. " * 14,
        "Another kept watch outside.",
        "",
    ]
    tokens = [pieces.encode(text) for text in texts]
    paragraphs = np.array([[np.pad(row, (0, 176 - len(row))) for row in tokens]], np.int32)
    inputs = paragraphs, np.array([[len(row) for row in tokens]]), np.array([[0, *pieces.encode("The other man did.")]])
    expected = their_logits(torch, transformers.T5ForConditionalGeneration.from_pretrained(name).eval(), *inputs)
    logits = our_logits(*config_and_weights(name), *inputs, kernel="tiled")
    np.testing.assert_allclose(logits, expected.detach(), atol=5e-4, rtol=0)


def test_real_mt5_small_gives_its_known_log_likelihood(download):
    name = download("google/mt5-small", required=False)
    pieces = sentencepiece.SentencePieceProcessor(f"{name}/spiece.model")
    source, target = [*pieces.encode("Hello there"), 1], [*pieces.encode("Hi I am"), 1]
    inputs = np.array([[source]]), np.array([[len(source)]]), np.array([[0, *target[:-1]]])
    scores = jax.nn.log_softmax(our_logits(*config_and_weights(name), *inputs))[0]
    assert scores[np.arange(len(target)), np.array(target)].sum() == pytest.approx(-84.9127, abs=2e-3)
