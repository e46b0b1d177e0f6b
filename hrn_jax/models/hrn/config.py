"""Everything about an HRN except its weights: its backbone, chain, tokenizer and labels, and what follows from them."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from hrn_jax.cases.labels import Labels
from hrn_jax.chain.answers import AnswerFormat
from hrn_jax.chain.grammar import Grammar, build_grammar
from hrn_jax.chain.questions import PromptBuilder
from hrn_jax.chain.readings import Reader, make_reader
from hrn_jax.chain.tasks import Chain
from hrn_jax.hardware.sharding import make_mesh, replicate_locally
from hrn_jax.models.decisions import Candidates
from hrn_jax.models.hrn.backbones import Backbone
from hrn_jax.models.seam import Params, ParamShapes
from hrn_jax.models.step import ParamGroup
from hrn_jax.nn.execution import Execution
from hrn_jax.storage.trained import FROZEN
from hrn_jax.text.tokenizer import Tokenizer

_PRETRAINED_EMBEDDING, _EMBEDDING_DECAY = FROZEN + "embedding", "embedding_decay"


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class HrnConfig:
    """An HRN's sizes and label sets.

    Training may move only the `trained_rows` of the embedding, those that the training cases use. No other row ever
    gets a gradient, so all that AdamW would do to them is weight decay, which is one factor for all. That factor is
    trained in their place, and they are stored once, as they were pretrained.
    """

    backbone: Backbone
    chain: Chain
    tokenizer: Tokenizer
    labels: Labels
    answer_tokens: int  # The longest answer that decoding may give.
    candidates: dict[str, Candidates]  # By decision. A greedy model from before format 4 has none.
    trained_rows: np.ndarray | None  # Token ids, ascending. None if the whole embedding is trained.

    @functools.cached_property
    def prompt_builder(self) -> PromptBuilder:
        return PromptBuilder(self.chain, AnswerFormat(self.tokenizer, self.labels))

    @functools.cached_property
    def reader(self) -> Reader:
        return make_reader(self.chain, self.tokenizer)

    @functools.cached_property
    def grammar(self) -> Grammar:
        return build_grammar(self.prompt_builder.answers, self.chain.tasks)

    @functools.cached_property
    def head_tokens(self) -> np.ndarray:
        """The token of each row of the output head, ascending."""
        is_full = self.backbone.output_size == self.backbone.vocab_size
        return np.arange(self.backbone.vocab_size) if is_full else self.grammar.pieces

    @functools.cached_property
    def base_params(self) -> Params:
        """The backbone's `base_shapes`, on each of this process's devices. Training and validation share them."""
        base = self.backbone.read_base(self.tokenizer, self.head_tokens)
        return replicate_locally(base, make_mesh(jax.local_devices()))

    def execution(self, precision: str, device: Any) -> Execution:
        execution = self.backbone.execution(precision, device, self.chain.paragraph_tokens)
        # In the paper's layout, the tokens of one short answer are all that attends to a reading.
        has_few_queries = not self.reader.shares_encodings and self.chain.decision == "greedy"
        return dataclasses.replace(execution, absorbs_cross_kv=has_few_queries)

    def param_group(self, name: str) -> ParamGroup:
        return self.backbone.param_group("embedding" if name == _EMBEDDING_DECAY else name)

    def param_shapes(self) -> ParamShapes:
        return jax.eval_shape(self.stored_params, self.backbone.own_shapes())

    def stored_params(self, network_params: dict[str, Any]) -> dict[str, Any]:
        """The weights as they are trained and stored, from the network's."""
        if self.trained_rows is None:
            return network_params
        table, no_decay = network_params["embedding"], np.ones(1, np.float32)
        split = {"embedding": table[self.trained_rows], _PRETRAINED_EMBEDDING: table, _EMBEDDING_DECAY: no_decay}
        return network_params | split

    def network_params(self, stored: Params) -> Params:
        """The network's own weights, from those that are stored."""
        params = {name: stored[name] for name in self.backbone.own_shapes()}
        if self.trained_rows is None:
            return params
        parts = stored[_PRETRAINED_EMBEDDING], stored[_EMBEDDING_DECAY], self.trained_rows, stored["embedding"]
        return params | {"embedding": _whole_embedding(*parts)}

    @property
    def trained_backbone(self) -> Backbone:
        """As the training step sees it, with only the trained rows in its embedding."""
        if self.trained_rows is None:
            return self.backbone
        return dataclasses.replace(self.backbone, vocab_size=len(self.trained_rows))

    def trained_row_of(self, ids: np.ndarray) -> np.ndarray:
        """Rows of that embedding. A token that a later release reads into a resumed run counts as unknown."""
        if (trained := self.trained_rows) is None:
            return ids
        rows = np.minimum(np.searchsorted(trained, ids), len(trained) - 1)
        return np.where(trained[rows] == ids, rows, np.searchsorted(trained, self.tokenizer.unk_id)).astype(ids.dtype)


@jax.jit
def _whole_embedding(pretrained: jax.Array, decay: jax.Array, ids: jax.Array, trained: jax.Array) -> jax.Array:
    return (pretrained * decay).at[ids].set(trained)
