"""Finds every candidate answer's probability with a few passes of the decoder.

The candidates' spellings form a trie. Only its forks need the model: each starts with the shares that a prior gives
its branches, and the likeliest forks are then scored, many in one pass, until the rest hold little probability.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hrn_jax.chain.answers import Tokens
from hrn_jax.models.arrays import softmax

TREE_TOKENS = 24  # That one pass adds to a question's prompt, unless a single spelling is longer.
_MAX_PASSES = 3
_MIN_FOR_A_PASS, _MIN_TO_SCORE = 0.03, 0.002  # The probability of reaching a fork.


class Tree(NamedTuple):
    """Decoder input that branches. It is in depth-first order, so a token's descendants follow it."""

    tokens: list[int]
    positions: list[int]
    ends: list[int]  # Where each token's descendants end.
    logit_positions: list[int]  # The tokens after which the model's next choice is wanted,
    weights: np.ndarray  # and how likely each is to be reached.


class Trie:
    """The candidates' spellings. None is a prefix of another, but several candidates may have the same."""

    def __init__(self, spellings: Sequence[Tokens]) -> None:
        self.spellings = spellings
        self.paths: list[Tokens] = []  # Of each fork: the tokens that lead to it.
        self.branches: list[np.ndarray] = []  # Of each fork.
        self._tokens: list[int] = []
        to_forks: list[list[int]] = []
        to_candidates: list[list[int]] = [[] for _ in spellings]
        waiting: list[tuple[list[int], list[int]]] = [(sorted(range(len(spellings)), key=spellings.__getitem__), [])]
        while waiting:
            members, taken = waiting.pop()
            first, last = spellings[members[0]], spellings[members[-1]]
            if first == last:
                for member in members:
                    to_candidates[member] = taken
                continue
            depth, start = next(i for i in itertools.count() if first[i] != last[i]), len(self._tokens)
            for token, group in itertools.groupby(members, lambda member, depth=depth: spellings[member][depth]):  # type: ignore[misc]
                waiting.append((list(group), [*taken, len(self._tokens)]))
                self._tokens.append(token)
            self.paths.append(first[:depth])
            self.branches.append(np.arange(start, len(self._tokens)))
            to_forks.append(taken)
        self.nodes = [{path[:length] for length in range(1, len(path) + 1)} for path in self.paths]  # On each path.
        self.tokens = np.array(self._tokens, int)  # That start each branch.
        self.forks = np.repeat(np.arange(len(self.paths)), list(map(len, self.branches)))  # That each branch leaves.
        self.to_forks = _incidence(to_forks, len(self.tokens))  # [forks, branches] on the way to each
        self.to_candidates = _incidence(to_candidates, len(self.tokens))
        self.through_branches = self.to_candidates.T.tocsr()


class Search:
    """One question's probabilities over a trie's candidates, as far as they are known."""

    def __init__(self, trie: Trie, prior: np.ndarray, head_tokens: np.ndarray) -> None:
        self.trie, self.prior, self.head_tokens = trie, prior, head_tokens
        self._of_branches = trie.through_branches @ prior
        self._of_forks = np.bincount(trie.forks, self._of_branches)
        self._corrections = np.zeros(len(trie.tokens))  # The log of the model's share of a branch over the prior's.
        self._is_scored, self._passes = np.zeros(len(trie.paths), bool), 0
        self._scoring: list[int] = []

    def probabilities(self) -> np.ndarray:
        return softmax(np.log(self.prior) + self.trie.to_candidates @ self._corrections)

    def next_tree(self, prefix: Tokens) -> Tree | None:
        """What to score next, after `prefix`. None once that would change little."""
        reached = self._of_forks * np.exp(self.trie.to_forks @ self._corrections) * ~self._is_scored
        if self._passes == _MAX_PASSES or reached.max(initial=0) < _MIN_FOR_A_PASS:
            return None
        nodes: set[Tokens] = set()
        self._scoring, self._passes = [], self._passes + 1
        for fork in np.argsort(-reached, kind="stable")[:TREE_TOKENS].tolist():
            grown = nodes | self.trie.nodes[fork]
            if self._scoring and (len(grown) > TREE_TOKENS or reached[fork] < _MIN_TO_SCORE):
                break
            nodes = grown
            self._scoring.append(fork)
        return _tree(prefix, sorted(nodes), [self.trie.paths[fork] for fork in self._scoring], reached[self._scoring])

    def update(self, logits: np.ndarray) -> None:
        """With the logits [forks, head] at the last tree's `logit_positions`."""
        branches = np.concatenate([self.trie.branches[fork] for fork in self._scoring])
        forks = np.repeat(np.arange(len(logits)), [len(self.trie.branches[fork]) for fork in self._scoring])
        tokens = self.trie.tokens[branches]
        rows = np.minimum(np.searchsorted(self.head_tokens, tokens), len(self.head_tokens) - 1)
        said = self.head_tokens[rows] == tokens  # The model never says "missing", so that keeps its share.
        branches, forks, rows = branches[said], forks[said], rows[said]
        scores, totals = np.nan_to_num(logits[forks, rows]).astype(np.float64), np.full(len(logits), -np.inf)
        np.logaddexp.at(totals, forks, scores)
        priors = self._of_branches[branches]
        self._corrections[branches] = scores - totals[forks] - np.log(priors / np.bincount(forks, priors)[forks])
        self._is_scored[self._scoring] = True


def _tree(prefix: Tokens, nodes: list[Tokens], forks: list[Tokens], weights: np.ndarray) -> Tree:
    size = len(prefix) + len(nodes)
    indices = {node: index for index, node in enumerate([(), *nodes], len(prefix) - 1)}
    ends = [*[size] * len(prefix), *range(len(prefix) + 1, size + 1)]
    for node in reversed(nodes):  # So that its own end is known by the time that it extends its parent's.
        parent = indices[node[:-1]]
        ends[parent] = max(ends[parent], ends[indices[node]])
    return Tree(
        tokens=[*prefix, *(node[-1] for node in nodes)],
        positions=[*range(len(prefix)), *(len(prefix) - 1 + len(node) for node in nodes)],
        ends=ends,
        logit_positions=[indices[path] for path in forks],
        weights=weights,
    )


def _incidence(rows: list[list[int]], columns: int) -> sparse.csr_array:
    indices, starts = [column for row in rows for column in row], np.cumsum([0, *map(len, rows)])
    return sparse.csr_array((np.ones(len(indices)), np.array(indices, int), starts), shape=(len(rows), columns))
