"""Our mT5 against Hugging Face's: saved Flax logits, the live PyTorch model, and real weights."""

import os
from pathlib import Path

import jax
import numpy as np
import pytest
import sentencepiece

from hrn_jax.errors import UserError
from hrn_jax.nn.t5 import bucket_of
from hrn_jax.pretrained.hub import WEIGHT_FILES, find_file
from hrn_jax.pretrained.t5 import from_hugging_face, read_architecture, read_weights
from tests.networks import our_logits

FIXTURE = str(Path(__file__).parent.parent / "fixtures/tiny-mt5")
EXPECTED = np.load(f"{FIXTURE}/expected.npz")
INPUTS = EXPECTED["paragraphs"], EXPECTED["lengths"], EXPECTED["decoder_input"]


@pytest.fixture
def torch():
    if os.environ.get("HRN_REQUIRE_PARITY"):
        return __import__("torch")
    return pytest.importorskip("torch", reason='install ".[parity]" to compare with PyTorch')


def download(name, *, required=False):
    try:
        for files in (["config.json"], ["spiece.model"], WEIGHT_FILES):
            find_file(name, files)
    except UserError as error:
        if required:
            raise
        pytest.skip(str(error).partition(" Set HF_ENDPOINT")[0])
    return name


def their_logits(torch, model, paragraphs, lengths, decoder_input):
    mask = torch.tensor(np.arange(paragraphs.shape[-1]) < lengths[..., None]).long()
    encoded = model.encoder(torch.tensor(paragraphs).long().flatten(0, 1), mask.flatten(0, 1)).last_hidden_state
    fused = (encoded.reshape(len(paragraphs), -1, encoded.shape[-1]),)
    inputs = torch.tensor(decoder_input).long()
    return model(encoder_outputs=fused, attention_mask=mask.flatten(1), decoder_input_ids=inputs).logits


def small_model(torch, *, tied):
    import transformers

    torch.manual_seed(0)
    model = transformers.MT5ForConditionalGeneration(transformers.AutoConfig.from_pretrained(FIXTURE)).eval()
    if not tied:
        model.lm_head = torch.nn.Linear(16, 64, bias=False)
    return model


@pytest.mark.parametrize("kernel", ["plain", "tiled"])
def test_logits_match_the_saved_flax_model(kernel):
    logits = our_logits(read_architecture(FIXTURE), read_weights(FIXTURE), *INPUTS, kernel=kernel)
    np.testing.assert_allclose(logits, EXPECTED["logits"], atol=1e-4, rtol=0)


def test_bfloat16_stays_close_and_gives_float32_logits():
    logits = our_logits(read_architecture(FIXTURE), read_weights(FIXTURE), *INPUTS, dtype="bfloat16")
    assert logits.dtype == np.float32
    assert 0 < np.linalg.norm(logits - EXPECTED["logits"]) < 0.03 * np.linalg.norm(EXPECTED["logits"])


@pytest.mark.parametrize("execution", [{"kernel": "tiled"}, {"kernel": "plain", "rematerialize": True}])
def test_gradients_match_pytorch(torch, execution):
    model, architecture = small_model(torch, tied=False), read_architecture(FIXTURE)
    direction = np.random.default_rng(0).normal(size=EXPECTED["logits"].shape).astype(np.float32)
    (their_logits(torch, model, *INPUTS) * torch.tensor(direction)).sum().backward()
    weights = from_hugging_face({name: one.detach().numpy() for name, one in model.named_parameters()}, architecture)
    expected = from_hugging_face({name: one.grad.numpy() for name, one in model.named_parameters()}, architecture)
    found = jax.grad(lambda weights: (our_logits(architecture, weights, *INPUTS, **execution) * direction).sum())(
        weights
    )
    for name, gradient in expected.items():
        np.testing.assert_allclose(found[name], gradient, atol=1e-4 * np.abs(gradient).max(), rtol=0, err_msg=name)


@pytest.mark.parametrize(("tied", "dtype"), [(True, "float32"), (False, "float32"), (False, "bfloat16")])
def test_tying_is_decided_by_the_weights_and_not_by_the_saved_config(torch, tmp_path, tied, dtype):
    model = small_model(torch, tied=tied).to(getattr(torch, dtype))
    model.save_pretrained(tmp_path)
    logits = our_logits(read_architecture(str(tmp_path)), read_weights(str(tmp_path)), *INPUTS)
    np.testing.assert_allclose(logits, their_logits(torch, model.float(), *INPUTS).detach(), atol=1e-4)


@pytest.mark.parametrize("stored_as", [["shared"], ["shared", "lm_head"], ["encoder.embed_tokens", "lm_head"]])
def test_a_tied_t5_head_gets_its_scale_whether_or_not_the_file_holds_it(torch, tmp_path, stored_as):
    import safetensors.torch
    import transformers

    sizes = {"vocab_size": 64, "d_model": 16, "d_kv": 4, "d_ff": 24, "num_layers": 2, "num_heads": 2}
    model = transformers.T5ForConditionalGeneration(
        transformers.T5Config(feed_forward_proj="gated-gelu", **sizes)
    ).eval()
    model.save_pretrained(tmp_path)
    tensors = safetensors.torch.load_file(tmp_path / "model.safetensors")
    embedding = tensors.pop("shared.weight")
    tensors |= {f"{name}.weight": embedding.clone() for name in stored_as}
    safetensors.torch.save_file(tensors, tmp_path / "model.safetensors")
    logits = our_logits(read_architecture(str(tmp_path)), read_weights(str(tmp_path)), *INPUTS)
    np.testing.assert_allclose(logits, their_logits(torch, model, *INPUTS).detach(), atol=1e-4)


@pytest.mark.parametrize("bidirectional", [True, False])
def test_every_distance_gets_pytorchs_bucket(torch, bidirectional):
    from transformers.models.mt5.modeling_mt5 import MT5Attention

    offsets = np.arange(-1000, 1000)
    expected = MT5Attention._relative_position_bucket(torch.tensor(offsets), bidirectional)
    np.testing.assert_array_equal(bucket_of(offsets, read_architecture(FIXTURE), bidirectional=bidirectional), expected)


def test_logits_match_pytorch_on_real_flan_t5_small(torch):
    import transformers

    name = download("google/flan-t5-small", required=bool(os.environ.get("HRN_REQUIRE_PARITY")))
    pieces = sentencepiece.SentencePieceProcessor(str(find_file(name, ["spiece.model"])))
    texts = [
        "Who kept watch? " + "One man forced the lock and took the cable. " * 14,
        "Another kept watch outside.",
        "",
    ]
    tokens = [pieces.encode(text) for text in texts]
    paragraphs = np.array([[np.pad(row, (0, 176 - len(row))) for row in tokens]], np.int32)
    inputs = paragraphs, np.array([[len(row) for row in tokens]]), np.array([[0, *pieces.encode("The other man did.")]])
    expected = their_logits(torch, transformers.T5ForConditionalGeneration.from_pretrained(name).eval(), *inputs)
    logits = our_logits(read_architecture(name), read_weights(name), *inputs, kernel="tiled")
    np.testing.assert_allclose(logits, expected.detach(), atol=5e-4, rtol=0)


def test_real_mt5_small_gives_its_known_log_likelihood():
    name = download("google/mt5-small")
    pieces = sentencepiece.SentencePieceProcessor(str(find_file(name, ["spiece.model"])))
    source, target = [*pieces.encode("Hello there"), 1], [*pieces.encode("Hi I am"), 1]
    inputs = np.array([[source]]), np.array([[len(source)]]), np.array([[0, *target[:-1]]])
    scores = jax.nn.log_softmax(our_logits(read_architecture(name), read_weights(name), *inputs))[0]
    assert scores[np.arange(len(target)), np.array(target)].sum() == pytest.approx(-84.9127, abs=2e-3)
