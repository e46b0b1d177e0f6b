"""A tiny random BERT or Longformer folder that reads Chinese. It needs neither PyTorch nor the hub."""

import string

from benchmarks.random_bert import write_random_bert
from hrn_jax.nn.bert import BertConfig

# As in the real Chinese vocabulary, 1 and 2 are unused slots and there are no capital letters.
_SPECIAL = ["[PAD]", "[unused1]", "[unused2]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
_LATIN = string.digits + string.ascii_lowercase
_COMMON_CHARACTERS = [  # The first level of GB 2312.
    bytes([row, cell]).decode("gb2312", "ignore") for row in range(0xB0, 0xD8) for cell in range(0xA1, 0xFF)
]
PIECES = [
    *_SPECIAL,
    *string.punctuation,
    *"，。、；：（）《》？！",
    *_LATIN,
    *(f"##{character}" for character in _LATIN),
    *filter(None, _COMMON_CHARACTERS),
]
_SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}


def write_tiny_bert(folder, *, longformer=False, std=0.1, **sizes):
    """Gives the folder as a value for model.pretrained. `sizes` are fields of BertConfig."""
    kind = {"attention_window": 16, "max_position_embeddings": 4098, "type_vocab_size": 1} if longformer else {}
    config = BertConfig(vocab_size=len(PIECES), **(_SIZES | kind | sizes))
    write_random_bert(folder, config, "".join(f"{piece}\n" for piece in PIECES).encode(), std=std)
    return str(folder)
