"""Our BERT and Longformer against Hugging Face's, and what its models cannot show."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hrn_jax.errors import UserError
from hrn_jax.nn.bert import Bert
from hrn_jax.nn.dropout import Dropout, no_dropout
from hrn_jax.nn.execution import Execution
from hrn_jax.nn.longformer import sliding_window_attention
from hrn_jax.nn.params import assemble
from hrn_jax.pretrained.bert import from_hugging_face, read_config, read_weights, read_wordpiece
from hrn_jax.pretrained.hub import WEIGHT_FILES, find_file
from tests.tiny_bert import write_tiny_bert

INPUT_IDS = np.random.default_rng(0).integers(7, 500, (4, 43))  # Not a whole number of Longformer's blocks.
LENGTHS = np.array([43, 26, 1, 0])
TEXTS = [
    "2017年3月5日凌晨，被告人王某伙同李某1在Ａ区“金鑫”网吧盗窃iPhone 7一部，价值5,300.50元。\n" * 4,
    "Café\u3000\u200b㐀𠮷\u2028 ①ＫＴＶ 😀 unaffable " + "9" * 120,
]


@pytest.fixture
def torch():
    if os.environ.get("HRN_REQUIRE_PARITY"):
        return __import__("torch")
    return pytest.importorskip("torch", reason='install ".[parity]" to compare with PyTorch')


@pytest.fixture(scope="module")
def real_bert():
    for name in ("google-bert/bert-base-chinese", "google-bert/bert-base-multilingual-cased"):
        try:
            for files in (["config.json"], ["tokenizer_config.json"], ["vocab.txt"], WEIGHT_FILES):
                path = find_file(name, files)
            return name, path.parent
        except UserError as error:
            reason = str(error)
    return pytest.fail(reason) if os.environ.get("HRN_REQUIRE_PARITY") else pytest.skip(reason)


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


def test_states_match_pytorch_on_real_weights(torch, real_bert):
    import transformers

    name, folder = real_bert
    wordpiece = read_wordpiece(name)
    rows = [[wordpiece.cls_id, *wordpiece.encode(text), wordpiece.sep_id] for text in TEXTS]
    lengths = np.array([len(row) for row in rows])
    input_ids = np.array([np.pad(row, (0, max(lengths) - len(row))) for row in rows])
    with torch.no_grad():
        expected = their_states(torch, transformers.BertModel.from_pretrained(folder), input_ids, lengths).numpy()
    found = our_states(read_config(name), read_weights(name), input_ids, lengths, kernel="tiled")
    real = is_real(input_ids, lengths)
    np.testing.assert_allclose(found[real], expected[real], atol=1e-4, rtol=0)


def test_tokens_and_offsets_match_hugging_faces_on_the_real_vocabulary(real_bert):
    import transformers

    name, folder = real_bert
    ours, theirs = read_wordpiece(name), transformers.BertTokenizer.from_pretrained(folder)
    assert [ours.pad_id, ours.unk_id, ours.cls_id, ours.sep_id] == [0, 100, 101, 102]
    for text in TEXTS:
        expected = theirs(text, add_special_tokens=False, return_offsets_mapping=True)
        assert (list(ours.encode(text)), ours.offsets(text)) == (expected.input_ids, expected.offset_mapping)


@pytest.mark.parametrize(
    ("kind", "execution"),
    [
        ({}, {"kernel": "tiled"}),
        ({}, {"kernel": "plain", "rematerialize": True}),
        ({"longformer": True, "layer_norm_eps": 1e-2}, {"rematerialize": True}),
    ],
)
def test_states_and_gradients_match_pytorch(torch, tmp_path, kind, execution):
    import transformers

    folder = write_tiny_bert(tmp_path, std=0.3, **kind)
    model, config = transformers.AutoModel.from_pretrained(folder, add_pooling_layer=False), read_config(folder)
    real = is_real(INPUT_IDS, LENGTHS)
    direction = np.random.default_rng(1).normal(size=(*real.shape, 32)).astype(np.float32) * real[..., None]
    states = their_states(torch, model, INPUT_IDS[:3], LENGTHS[:3])  # Its empty row would be NaN.
    (states * torch.tensor(direction[:3])).sum().backward()
    expected = from_hugging_face({name: one.grad.numpy() for name, one in model.named_parameters()}, config)

    def loss(weights):
        states = our_states(config, weights, **execution)
        return (states * direction).sum(), states

    gradients, found = jax.jit(jax.grad(loss, has_aux=True))(read_weights(folder))
    assert np.isfinite(found).all()
    np.testing.assert_allclose(np.asarray(found)[real], states.detach().numpy()[real[:3]], atol=1e-4, rtol=0)
    for name, gradient in expected.items():
        tolerance = 1e-4 * max(np.abs(gradient).max(), 1)  # A key's bias has no gradient but rounding.
        np.testing.assert_allclose(gradients[name], gradient, atol=tolerance, rtol=0, err_msg=name)


@pytest.mark.parametrize("longformer", [False, True])
def test_bfloat16_stays_close_and_gives_float32_states(tmp_path, longformer):
    folder = write_tiny_bert(tmp_path, longformer=longformer)
    exact, found = (our_states(read_config(folder), read_weights(folder), dtype=one) for one in ("float32", "bfloat16"))
    assert found.dtype == np.float32
    assert 0 < np.linalg.norm(found - exact) < 0.02 * np.linalg.norm(exact)


def test_dropout_depends_on_a_rows_seed_and_not_on_its_batch_or_padding(tmp_path):
    folder = write_tiny_bert(tmp_path)
    model = read_config(folder), read_weights(folder)
    together = our_states(*model, INPUT_IDS[[1, 1]], LENGTHS[[1, 1]], Dropout(np.uint32([5, 6]), 0.1))[:, :26]
    alone = our_states(*model, INPUT_IDS[1:2, :26], LENGTHS[1:2], Dropout(np.uint32([6]), 0.1))
    np.testing.assert_allclose(together[1], alone[0], atol=1e-5)
    assert np.abs(together[0] - together[1]).max() > 0.1


@pytest.mark.parametrize(("longformer", "limit"), [(False, 43), (True, 42)])
def test_a_length_beyond_the_position_table_raises(tmp_path, longformer, limit):
    folder = write_tiny_bert(tmp_path, longformer=longformer, max_position_embeddings=43)
    with pytest.raises(ValueError, match=f"positions for {limit} tokens"):
        our_states(read_config(folder), read_weights(folder), np.ones((4, limit + 1), int))


def test_the_work_of_the_sliding_window_is_linear_in_the_length():
    def flops(length):
        x = jax.ShapeDtypeStruct((1, 2, length, 16), jnp.float32)
        attention = jax.jit(sliding_window_attention, static_argnums=4)
        return attention.lower(x, x, x, np.array([length]), 8).cost_analysis()["flops"]

    assert flops(4096) == pytest.approx(8 * flops(512), rel=0.01)
