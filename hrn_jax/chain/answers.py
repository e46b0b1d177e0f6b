"""How labels are written as tokens, and read back.

An answer is its fields joined by [SEP] and closed by the end token. A field is its labels joined by an "also" token,
or a "none" token. A relationship is two placeholders around a "helped" token; every other label is spelled in words.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hrn_jax.cases.labels import Labels
from hrn_jax.chain.tasks import Task
from hrn_jax.errors import UserError
from hrn_jax.text.tokenizer import Tokenizer

Tokens = tuple[int, ...]
Fields = Mapping[str, Any]  # By label kind, as in a Judgment; relationships are pairs of placeholders.


def label_words(labels: Labels) -> dict[str, dict[Any, str]]:
    return {
        "circumstances": {name: name for name in labels.circumstances},
        "articles": {number: f"第{number}条" for number in labels.articles},
        "charges": {name: name for name in labels.charges},
        "term": {term: term.text for term in labels.terms},
    }


def words_to_spell(labels: Labels, tasks: Iterable[Task]) -> list[str]:
    return [word for words in label_words(labels).values() for word in words.values()] + [task.prompt for task in tasks]


def check_spelling(tokenizer: Tokenizer, labels: Labels, tasks: Iterable[Task], *, source: str) -> None:
    spellings = {word: tokenizer.encode(word) for word in words_to_spell(labels, tasks)}
    if lost := [word for word, tokens in spellings.items() if not tokens or tokenizer.unk_id in tokens]:
        raise UserError(
            f"The tokenizer of {source} cannot spell {len(lost)} labels and prompts, such as {lost[0]}. "
            "Use a model that knows Chinese, such as google/mt5-small, or train from nothing with --config=scratch."
        )
    for words in label_words(labels).values():
        seen: dict[Tokens, str] = {}
        for word in words.values():
            if (other := seen.setdefault(spellings[word], word)) != word:
                raise UserError(f"The tokenizer of {source} spells {other} and {word} alike. Write them the same way.")


class AnswerFormat:
    """The spellings of some labels under one tokenizer."""

    def __init__(self, tokenizer: Tokenizer, labels: Labels) -> None:
        self.tokenizer = tokenizer
        self.spellings: dict[str, dict[Any, Tokens]] = {
            kind: {label: tokenizer.encode(word) for label, word in words.items()}
            for kind, words in label_words(labels).items()
        }
        self._labels = {kind: {v: k for k, v in spelled.items()} for kind, spelled in self.spellings.items()}

    def write(self, kinds: Sequence[str], fields: Fields) -> Tokens:
        return (
            *join((self.write_field(kind, fields[kind]) for kind in kinds), self.tokenizer.sep),
            self.tokenizer.eos_id,
        )

    def can_write(self, kind: str, value: Any) -> bool:
        """A label that the model lacks is as good as missing. A later release may read one into a resumed run."""
        if value is None or kind == "relationships":
            return value is not None
        if kind == "term":  # A model from before format 4 knows a fine as no penalty, and 死缓 as death.
            return value in self.spellings[kind] or value.coarse in self.spellings[kind]
        return all(label in self.spellings[kind] for label in value)

    def write_field(self, kind: str, value: Any) -> Tokens:
        if not self.can_write(kind, value):
            return (self.tokenizer.missing_label_id,)
        if kind == "term":
            return self.spellings[kind].get(value) or self.spellings[kind][value.coarse]
        # Sorted, so that a set has one spelling whatever its order in the file.
        if kind == "relationships":
            labels: list[Tokens] = [(helper, self.tokenizer.helped, helped) for helper, helped in sorted(value)]
        else:
            labels = [self.spellings[kind][label] for label in sorted(value)]
        return join(labels, self.tokenizer.also) or (self.tokenizer.none,)

    def read(self, kinds: Sequence[str], answer: Tokens) -> dict[str, Any]:
        fields = _split(answer[:-1], self.tokenizer.sep)
        return {kind: self._read_field(kind, field) for kind, field in zip(kinds, fields, strict=True)}

    def sum_by_kind(self, kinds: Sequence[str], answer: Tokens, values: Iterable[float]) -> dict[str, float]:
        """Adds up a value for each token of an answer. A field includes the token that closes it."""
        sums, field = dict.fromkeys(kinds, 0.0), 0
        for token, value in zip(answer, values, strict=False):
            sums[kinds[field]] += float(value)
            field = min(field + (token == self.tokenizer.sep), len(kinds) - 1)
        return sums

    def _read_field(self, kind: str, field: Tokens) -> Any:
        if kind == "term":
            return self._labels[kind][field]
        labels = [] if field == (self.tokenizer.none,) else _split(field, self.tokenizer.also)
        if kind == "relationships":
            return tuple(sorted({(helper, helped) for helper, _, helped in labels}))
        return tuple(sorted(self._labels[kind][label] for label in labels))


def join(parts: Iterable[Tokens], separator: int) -> Tokens:
    tokens: Tokens = ()
    for part in parts:
        tokens += (separator, *part)
    return tokens[1:]


def _split(tokens: Tokens, separator: int) -> list[Tokens]:
    return [tuple(part) for is_gap, part in itertools.groupby(tokens, lambda token: token == separator) if not is_gap]
