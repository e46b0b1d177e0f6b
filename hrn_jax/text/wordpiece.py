"""BERT's tokenizer, for plain text: no text gives a special token, not even a literal [SEP]."""

import dataclasses
import hashlib
import io

import tokenizers


@dataclasses.dataclass(frozen=True, kw_only=True)
class WordPieceConfig:
    """The entries of Hugging Face's tokenizer_config.json that decide the tokens, with its defaults."""

    do_lower_case: bool = True
    strip_accents: bool | None = None  # None follows `do_lower_case`.
    tokenize_chinese_chars: bool = True
    pad_token: str = "[PAD]"
    unk_token: str = "[UNK]"
    cls_token: str = "[CLS]"
    sep_token: str = "[SEP]"


class WordPiece:
    """`vocab` is the content of vocab.txt: a piece on each line, in the order of their ids."""

    file_name = "vocab.txt"

    def __init__(self, vocab: bytes, config: WordPieceConfig) -> None:
        self.vocab, self.config = vocab, config
        self.fingerprint = hashlib.sha256(vocab + repr(config).encode()).hexdigest()[:16]
        # Not splitlines(): the Chinese vocabulary has U+2028 as a piece.
        self.pieces = [line.removesuffix("\n") for line in io.TextIOWrapper(io.BytesIO(vocab), "utf-8-sig")]
        self.size = len(self.pieces)
        ids = {piece: index for index, piece in enumerate(self.pieces)}
        special = config.pad_token, config.unk_token, config.cls_token, config.sep_token
        if missing := [token for token in special if token not in ids]:
            raise ValueError(f"the vocabulary has no {', '.join(missing)}")
        self.pad_id, self.unk_id, self.cls_id, self.sep_id = (ids[token] for token in special)
        self.content, self.opening, self.eos_id = vocab, (self.cls_id,), self.sep_id  # As a `tokenizer.Vocabulary`.
        self.decoder_start_id = self.pad_id
        # The special tokens are not added to it, so their brackets are split off like any other punctuation.
        self._tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece(ids, unk_token=config.unk_token))
        self._tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
        self._tokenizer.normalizer = tokenizers.normalizers.BertNormalizer(
            handle_chinese_chars=config.tokenize_chinese_chars,
            strip_accents=config.strip_accents,
            lowercase=config.do_lower_case,
        )

    def encode(self, text: str) -> tuple[int, ...]:
        """Without [CLS] and [SEP]."""
        return tuple(self._tokenizer.encode(text).ids)

    def offsets(self, text: str) -> list[tuple[int, int]]:
        """The characters at which each token of `encode` starts and ends."""
        return self._tokenizer.encode(text).offsets

    def starts(self, text: str) -> list[int]:
        return [start for start, _ in self.offsets(text)]
