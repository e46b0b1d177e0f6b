"""Our BERT and Longformer against Hugging Face's, and what its models cannot show."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import transformers

from hrn_jax.nn.bert import Bert
from hrn_jax.nn.dropout import Dropout, no_dropout
from hrn_jax.nn.execution import Execution
from hrn_jax.nn.longformer import sliding_window_attention
from hrn_jax.nn.params import assemble
from hrn_jax.pretrained.loader import from_hugging_face, open_pretrained
from tests.tiny_bert import write_tiny_bert

INPUT_IDS = np.random.default_rng(0).integers(7, 500, (4, 43))  # Not a whole number of Longformer's blocks.
LENGTHS = np.array([43, 26, 1, 0])
TEXTS = [
    "2017年3月5日凌晨，被告人王某伙同李某1在Ａ区“金鑫”网吧盗窃iPhone 7一部，价值5,300.50元。\n" * 4,
    "Café\u3000\u200b㐀𠮷\u2028 ①ＫＴＶ 😀 unaffable " + "9" * 120,
]


def config_and_weights(source):
    pretrained = open_pretrained(source)
    return pretrained.config, pretrained.read_weights()


def our_states(config, weights, input_ids=INPUT_IDS, lengths=LENGTHS, dropout=None, **execution):
    def states(weights):
        return assemble(weights, Bert, config, Execution(**execution))(input_ids, lengths, dropout or no_dropout())

    return jax.jit(states)(weights)


def their_states(torch, model, input_ids, lengths):
    mask = torch.tensor(is_real(input_ids, lengths)).long()
    inputs = {"input_ids": torch.tensor(input_ids), "attention_mask": mask}
    if model.config.model_type == "longformer":
        inputs["global_attention_mask"] = mask * (torch.arange(mask.shape[1]) == 0)
    return model.eval()(**inputs).last_hidden_state


def is_real(input_ids, lengths):
    return np.arange(input_ids.shape[1]) < lengths[:, None]


def test_states_match_pytorch_on_real_weights(torch, download):
    folder = download("google-bert/bert-base-chinese", "google-bert/bert-base-multilingual-cased")
    vocabulary = open_pretrained(folder).vocabulary
    rows = [[*vocabulary.opening, *vocabulary.encode(text), vocabulary.eos_id] for text in TEXTS]
    lengths = np.array([len(row) for row in rows])
    input_ids = np.array([np.pad(row, (0, max(lengths) - len(row))) for row in rows])
    with torch.no_grad():
        expected = their_states(torch, transformers.BertModel.from_pretrained(folder), input_ids, lengths).numpy()
    found = our_states(*config_and_weights(folder), input_ids, lengths, kernel="tiled")
    real = is_real(input_ids, lengths)
    np.testing.assert_allclose(found[real], expected[real], atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("kind", "execution"),
    [
        ({}, {"kernel": "tiled"}),
        ({}, {"kernel": "plain", "rematerialize": True}),
        ({"longformer": True, "layer_norm_eps": 1e-2}, {"rematerialize": True}),
    ],
)
def test_states_and_gradients_match_pytorch(torch, tmp_path, kind, execution):
    folder = write_tiny_bert(tmp_path, std=0.3, **kind)
    model = transformers.AutoModel.from_pretrained(folder, add_pooling_layer=False)
    config, weights = config_and_weights(folder)
    real = is_real(INPUT_IDS, LENGTHS)
    direction = np.random.default_rng(1).normal(size=(*real.shape, 32)).astype(np.float32) * real[..., None]
    states = their_states(torch, model, INPUT_IDS[:3], LENGTHS[:3])  # Its empty row would be NaN.
    (states * torch.tensor(direction[:3])).sum().backward()
    expected = from_hugging_face({name: one.grad.numpy() for name, one in model.named_parameters()}, config)

    def loss(weights):
        states = our_states(config, weights, **execution)
        return (states * direction).sum(), states

    gradients, found = jax.jit(jax.grad(loss, has_aux=True))(weights)
    assert np.isfinite(found).all()
    np.testing.assert_allclose(np.asarray(found)[real], states.detach().numpy()[real[:3]], atol=1e-4, rtol=0)
    for name, gradient in expected.items():
        tolerance = 1e-4 * max(np.abs(gradient).max(), 1)  # A key's bias has no gradient but rounding.
        np.testing.assert_allclose(gradients[name], gradient, atol=tolerance, rtol=0, err_msg=name)


def test_a_bert_with_no_model_type_gives_pytorchs_states_and_tokens(torch, tmp_path):
    folder = write_tiny_bert(tmp_path, std=0.3)
    settings = json.loads((tmp_path / "config.json").read_text())
    del settings["model_type"], settings["layer_norm_eps"], settings["pad_token_id"]
    (tmp_path / "config.json").write_text(json.dumps(settings | {"directionality": "bidi"}))
    expected = their_states(torch, transformers.BertModel.from_pretrained(folder), INPUT_IDS[:3], LENGTHS[:3]).detach()
    real = is_real(INPUT_IDS, LENGTHS)
    np.testing.assert_allclose(our_states(*config_and_weights(folder))[real], expected[real[:3]], atol=1e-4, rtol=0)
    theirs = transformers.BertTokenizer.from_pretrained(folder)(TEXTS[0], add_special_tokens=False).input_ids
    assert open_pretrained(folder).vocabulary.encode(TEXTS[0]) == theirs


@pytest.mark.parametrize("longformer", [False, True])
def test_bfloat16_stays_close_and_gives_float32_states(tmp_path, longformer):
    folder = write_tiny_bert(tmp_path, longformer=longformer)
    exact, found = (our_states(*config_and_weights(folder), dtype=one) for one in ("float32", "bfloat16"))
    assert found.dtype == np.float32
    assert 0 < np.linalg.norm(found - exact) < 0.02 * np.linalg.norm(exact)


def test_dropout_depends_on_a_rows_seed_and_not_on_its_batch_or_padding(tmp_path):
    folder = write_tiny_bert(tmp_path)
    model = config_and_weights(folder)
    together = our_states(*model, INPUT_IDS[[1, 1]], LENGTHS[[1, 1]], Dropout(np.uint32([5, 6]), 0.1))[:, :26]
    alone = our_states(*model, INPUT_IDS[1:2, :26], LENGTHS[1:2], Dropout(np.uint32([6]), 0.1))
    np.testing.assert_allclose(together[1], alone[0], atol=1e-5)
    assert np.abs(together[0] - together[1]).max() > 0.1


@pytest.mark.parametrize(("longformer", "limit"), [(False, 43), (True, 42)])
def test_a_length_beyond_the_position_table_raises(tmp_path, longformer, limit):
    folder = write_tiny_bert(tmp_path, longformer=longformer, max_position_embeddings=43)
    with pytest.raises(ValueError, match=f"positions for {limit} tokens"):
        our_states(*config_and_weights(folder), np.ones((4, limit + 1), int))


def test_the_work_of_the_sliding_window_is_linear_in_the_length():
    def flops(length):
        x = jax.ShapeDtypeStruct((1, 2, length, 16), jnp.float32)
        attention = jax.jit(sliding_window_attention, static_argnums=4)
        return attention.lower(x, x, x, np.array([length]), 8).cost_analysis()["flops"]

    assert flops(4096) == pytest.approx(8 * flops(512), rel=0.01)
