"""Every kind of vocabulary reads text as plain text, gives Hugging Face's tokens, and is known by all its settings."""

import json
import random
import shutil

import pytest
import transformers

from hrn_jax.files import Path
from hrn_jax.pretrained.loader import open_pretrained
from hrn_jax.text.tokenizer import Tokenizer
from hrn_jax.text.vocabulary import from_tokenizer_json, from_vocab_txt, load_vocabulary
from tests.tiny_bert import PIECES

VOCAB = "\n".join(PIECES).encode()
TEXTS = [
    "2017年3月5日凌晨，被告人王某伙同李某1在Ａ区“金鑫”网吧盗窃iPhone 7一部，价值5,300.50元。\n" * 2,
    "Café\u3000\u200b㐀𠮷\u2028 ①ＫＴＶ 😀 unaffable " + "9" * 120,
]
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "<pad>", "</s>", "<unk>", "<extra_id_0>", "＜/s＞", "[sep]"]


def random_texts(parts):
    generator = random.Random(0)
    return ["".join(generator.choices(parts, k=generator.randrange(12))) for _ in range(300)]


def saved_again(source, folder):
    """With tokenizer.json alone, as transformers 5 saves it."""
    theirs = transformers.AutoTokenizer.from_pretrained(source)
    theirs.save_pretrained(folder)
    shutil.copy(f"{source}/config.json", folder)
    (folder / "model.safetensors").touch()
    vocabulary = open_pretrained(str(folder)).vocabulary
    assert vocabulary.file_name == "tokenizer.json"
    return theirs, vocabulary


def test_berts_tokens_and_offsets_match_hugging_faces_from_either_file(download, tmp_path):
    source = download("google-bert/bert-base-chinese", "google-bert/bert-base-multilingual-cased")
    theirs, from_json = saved_again(source, tmp_path)
    for ours in (open_pretrained(source).vocabulary, from_json):
        assert [ours.pad_id, ours.unk_id, *ours.opening, ours.eos_id] == [0, 100, 101, 102]
        for text in TEXTS + random_texts([*SPECIAL, *"盗 a\n"]):
            expected = theirs(text, add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True)
            assert ours.encode(text) == expected.input_ids and not {0, 101, 102, 103} & set(ours.encode(text))
            assert ours.starts(text) == [start for start, _ in expected.offset_mapping]


def test_a_t5_gives_the_same_plain_tokens_from_either_file(download, tmp_path):
    source = download("google/flan-t5-small")
    theirs, from_json = saved_again(source, tmp_path)
    from_spiece = open_pretrained(source).vocabulary
    special = set(theirs.all_special_ids) - {theirs.unk_token_id}
    for text in TEXTS + random_texts([*SPECIAL, "thief", *"盗 \t\n\u3000Ａ."]):
        ids, starts = from_json.encode(text), from_json.starts(text)
        assert ids == from_spiece.encode(text) and not special & set(ids), text
        assert len(starts) == len(ids) and starts == sorted(starts) and all(start < len(text) for start in starts)


def test_literal_special_tokens_are_spelled_out():
    pieces = [PIECES[token] for token in from_vocab_txt(VOCAB, {}).encode("盗[SEP]窃[CLS] [MASK][PAD][UNK]")]
    assert "".join(pieces).replace("##", "") == "盗[sep]窃[cls][mask][pad][unk]"


def test_a_tokenizer_saved_with_truncation_and_padding_reads_the_whole_text_and_keeps_added_words(tmp_path):
    (tmp_path / "vocab.txt").write_bytes(VOCAB)
    theirs = transformers.BertTokenizer.from_pretrained(tmp_path)
    theirs.add_special_tokens({"extra_special_tokens": ["<mention>"]})
    theirs.add_tokens(["盗窃"])
    expected = theirs("盗窃电话", add_special_tokens=False).input_ids
    theirs.backend_tokenizer.enable_truncation(2)
    theirs.backend_tokenizer.enable_padding(length=9)
    ours = from_tokenizer_json(theirs.backend_tokenizer.to_str().encode(), {})
    assert ours.encode("盗窃电话") == expected and expected[0] == len(PIECES) + 1 == ours.size - 1
    assert len(PIECES) not in ours.encode("盗 <mention>")


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n"), ("", " \n")])
def test_only_a_newline_ends_a_piece(start, newline):
    vocab = start + newline.join(["[PAD]", "\u2028", "[UNK]", "[CLS]", "[SEP]", "盗"])
    assert from_vocab_txt(vocab.encode(), {}).encode("盗窃") == [5, 2]


def test_one_vocab_txt_with_other_settings_shares_no_cached_tokens():
    changes = [{}, {"do_lower_case": False}, {"strip_accents": False}, {"tokenize_chinese_chars": False}]
    changes += [{role: "[MASK]"} for role in ("pad_token", "unk_token", "cls_token", "sep_token")]
    tokenizers = [Tokenizer(from_vocab_txt(VOCAB, change)) for change in changes]
    tokenizers += [Tokenizer(from_vocab_txt(VOCAB, {}, start_id=4)), Tokenizer(from_vocab_txt(VOCAB, {}), 9000)]
    assert len({tokenizer.fingerprint for tokenizer in tokenizers}) == len(tokenizers)
    assert Tokenizer(from_vocab_txt(VOCAB, {"model_max_length": 9})).fingerprint == tokenizers[0].fingerprint


def test_a_vocabulary_that_format_3_stored_opens_and_is_stored_anew(tmp_path):
    (tmp_path / "vocab.txt").write_bytes(VOCAB)
    settings = {"do_lower_case": False, "strip_accents": None, "tokenize_chinese_chars": True, "pad_token": "[PAD]"}
    settings |= {"unk_token": "[UNK]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
    old = load_vocabulary({"first_added": 9000, "wordpiece": settings}, Path(tmp_path))
    (tmp_path / old.file_name).write_bytes(old.content)
    new = load_vocabulary(json.loads(json.dumps(old.to_json())), Path(tmp_path))
    assert new.fingerprint == old.fingerprint
    assert [PIECES[token] for token in new.encode("盗A a")] == ["盗", "[UNK]", "a"]
