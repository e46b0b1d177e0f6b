"""BERT's encoder, and Longformer's, which differs only in its attention and in where its positions start."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from hrn_jax.nn.dropout import Dropout
from hrn_jax.nn.execution import Execution
from hrn_jax.nn.longformer import global_attention, sliding_window_attention

_INITIALIZER = nnx.initializers.normal(0.02)


@dataclasses.dataclass(frozen=True, kw_only=True)
class BertConfig:
    """The entries of Hugging Face's config.json that decide what is computed, with its defaults for BERT."""

    vocab_size: int = 30522
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    intermediate_size: int = 3072
    max_position_embeddings: int = 512
    type_vocab_size: int = 2
    layer_norm_eps: float = 1e-12
    pad_token_id: int = 0
    attention_window: int | None = None  # Makes it a Longformer, in which a token sees half of this on each side.

    @property
    def head_size(self) -> int:
        return self.hidden_size // self.num_attention_heads

    @property
    def first_position(self) -> int:
        """Longformer, like RoBERTa, counts positions from after the padding's id."""
        return self.pad_token_id + 1 if self.attention_window else 0

    @property
    def max_length(self) -> int:
        return self.max_position_embeddings - self.first_position


class Dense(nnx.Module):
    """A projection and its bias."""

    def __init__(self, inputs: int, outputs: int, execution: Execution, rngs: nnx.Rngs) -> None:
        self.execution = execution
        self.kernel = nnx.Param(_INITIALIZER(rngs.params(), (inputs, outputs)))
        self.bias = nnx.Param(nnx.initializers.zeros(rngs.params(), (outputs,)))

    def __call__(self, x: Array) -> Array:
        dtype = self.execution.dtype
        return self.execution.project(x.astype(dtype), self.kernel) + self.bias[...].astype(dtype)


class SelfAttention(nnx.Module):
    """Every token attends to every other."""

    def __init__(self, config: BertConfig, execution: Execution, rngs: nnx.Rngs) -> None:
        self.config, self.execution = config, execution
        self.query = Dense(config.hidden_size, config.hidden_size, execution, rngs)
        self.key = Dense(config.hidden_size, config.hidden_size, execution, rngs)
        self.value = Dense(config.hidden_size, config.hidden_size, execution, rngs)

    def __call__(self, x: Array, lengths: Array, dropout: Dropout) -> Array:  # [B, M, D] -> [B, N, M, H]
        heads = self._split_heads(self.query(x), self.key(x), self.value(x), dropout)
        return self.execution.attend(*heads, None, lengths)

    def _split_heads(self, queries: Array, keys: Array, values: Array, dropout: Dropout) -> tuple[Array, Array, Array]:
        """[B, M, D] -> [B, N, M, H]. The kernels leave scaling and dropout to their caller."""

        def split(x: Array) -> Array:
            return x.reshape(*x.shape[:2], self.config.num_attention_heads, -1).swapaxes(1, 2)

        return split(queries) * self.config.head_size**-0.5, split(keys), dropout.attention(split(values))


class LongformerSelfAttention(SelfAttention):
    """A token attends to its neighbours and to the first, [CLS], which attends to all through weights of its own."""

    def __init__(self, config: BertConfig, execution: Execution, rngs: nnx.Rngs) -> None:
        super().__init__(config, execution, rngs)
        self.query_global = Dense(config.hidden_size, config.hidden_size, execution, rngs)
        self.key_global = Dense(config.hidden_size, config.hidden_size, execution, rngs)
        self.value_global = Dense(config.hidden_size, config.hidden_size, execution, rngs)

    def __call__(self, x: Array, lengths: Array, dropout: Dropout) -> Array:
        assert self.config.attention_window
        heads = self._split_heads(self.query(x), self.key(x), self.value(x), dropout.at(0))
        attended = sliding_window_attention(*heads, lengths, self.config.attention_window // 2)
        heads = self._split_heads(self.query_global(x[:, :1]), self.key_global(x), self.value_global(x), dropout.at(1))
        return attended.at[:, :, :1].set(global_attention(*heads, lengths))


class ResidualOutput(nnx.Module):
    """How both halves of a layer end: a projection, added to their input, and then the norm."""

    def __init__(self, inputs: int, config: BertConfig, execution: Execution, rngs: nnx.Rngs) -> None:
        self.dense = Dense(inputs, config.hidden_size, execution, rngs)
        self.layer_norm = _layer_norm(config, rngs)

    def __call__(self, x: Array, residual: Array, dropout: Dropout) -> Array:
        return self.layer_norm(residual + _drop_elements(self.dense(x), dropout))


class BertLayer(nnx.Module):
    """Attention, then the feed-forward block."""

    def __init__(self, config: BertConfig, execution: Execution, rngs: nnx.Rngs) -> None:
        attention = LongformerSelfAttention if config.attention_window else SelfAttention
        self.attention = attention(config, execution, rngs)
        self.attention_output = ResidualOutput(config.hidden_size, config, execution, rngs)
        self.intermediate = Dense(config.hidden_size, config.intermediate_size, execution, rngs)
        self.output = ResidualOutput(config.intermediate_size, config, execution, rngs)

    def __call__(self, x: Array, lengths: Array, dropout: Dropout) -> Array:  # [B, M, D]
        on_attention, on_attention_output, on_output = (dropout.at(site) for site in range(3))
        attended = self.attention(x, lengths, on_attention).swapaxes(1, 2).reshape(x.shape)
        x = self.attention_output(attended, x, on_attention_output)
        return self.output(_gelu(self.intermediate(x)), x, on_output)


class BertEncoder(nnx.Module):
    """All of BERT but its word embeddings. The layers are one module with a leading axis, so they compile as one."""

    def __init__(self, config: BertConfig, execution: Execution, rngs: nnx.Rngs | None = None) -> None:
        rngs = rngs or nnx.Rngs(0)
        self.config, self.execution = config, execution
        self.position_embeddings = _embedding(config.max_position_embeddings, config, rngs)
        self.token_type_embeddings = _embedding(config.type_vocab_size, config, rngs)
        self.layer_norm = _layer_norm(config, rngs)
        keys = jax.random.split(rngs.params(), config.num_hidden_layers)
        self.layers = jax.vmap(lambda key: BertLayer(config, execution, nnx.Rngs(key)))(keys)

    def __call__(self, inputs_embeds: Array, lengths: Array, dropout: Dropout) -> Array:
        """Word embeddings [B, M, D] and lengths [B], which may be 0, to float32 states [B, M, D].

        Every token has type 0. The states at padded positions are finite, and must be ignored.
        """
        config, size = self.config, inputs_embeds.shape[1]
        if size > config.max_length:
            raise ValueError(f"The model has positions for {config.max_length} tokens, and was given {size}.")
        on_embeddings, on_layers = dropout.at(0), dropout.at(1)
        positions = self.position_embeddings.embedding[config.first_position : config.first_position + size]
        x = self.layer_norm(inputs_embeds + self.token_type_embeddings.embedding[0] + positions)

        def apply(x: Array, layer_and_index: tuple[BertLayer, Array]) -> tuple[Array, None]:
            layer, index = layer_and_index
            return layer(x, lengths, on_layers.at(index)), None

        if self.execution.rematerialize:
            apply = jax.checkpoint(apply, prevent_cse=False)
        layers = self.layers, jnp.arange(config.num_hidden_layers)
        return jax.lax.scan(apply, _drop_elements(x, on_embeddings), layers)[0]


class Bert(nnx.Module):
    """Hugging Face's BertModel or LongformerModel, without the pooler."""

    def __init__(self, config: BertConfig, execution: Execution, rngs: nnx.Rngs | None = None) -> None:
        rngs = rngs or nnx.Rngs(0)
        self.word_embeddings = _embedding(config.vocab_size, config, rngs)
        self.encoder = BertEncoder(config, execution, rngs)

    def __call__(self, input_ids: Array, lengths: Array, dropout: Dropout) -> Array:  # [B, M] -> [B, M, D]
        return self.encoder(self.word_embeddings(input_ids), lengths, dropout)


def _embedding(rows: int, config: BertConfig, rngs: nnx.Rngs) -> nnx.Embed:
    return nnx.Embed(rows, config.hidden_size, embedding_init=_INITIALIZER, rngs=rngs)


def _layer_norm(config: BertConfig, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(config.hidden_size, epsilon=config.layer_norm_eps, use_fast_variance=False, rngs=rngs)


@functools.partial(jax.checkpoint, prevent_cse=False)  # Its gradient would otherwise keep several arrays of this size.
def _gelu(x: Array) -> Array:
    return jax.nn.gelu(x.astype(jnp.float32), approximate=False).astype(x.dtype)


def _drop_elements(x: Array, dropout: Dropout) -> Array:  # [B, M, D]
    """BERT draws a mask for each token, where T5 shares one along the sequence."""
    if not dropout.rate:
        return x
    return dropout.split(x.shape[1]).features(x.reshape(-1, 1, x.shape[2])).reshape(x.shape)
