"""TopJudge (Zhong et al., 2018): an LSTM cell for each task, which starts from the states of the tasks before it."""

import jax
import jax.numpy as jnp
from flax import nnx

from hrn_jax.models.classifiers.layers import ConvolutionalEncoder, LayerSizes, drop, word_embedding
from hrn_jax.models.classifiers.network import ClassifierNetwork, Heads, Inputs, Outputs, output_layer
from hrn_jax.nn.dropout import Dropout


class TopJudge(ClassifierNetwork):
    """Articles, then charges, then the term. The first's state is passed on as it is, and the second's projected."""

    def __init__(self, sizes: LayerSizes, heads: Heads, rngs: nnx.Rngs) -> None:
        width, self.kinds = sizes.hidden_size, tuple(heads)
        self.embedding = word_embedding(sizes, rngs)
        self.encoder = ConvolutionalEncoder(sizes, rngs)
        self.cells = nnx.Dict({kind: nnx.OptimizedLSTMCell(width, width, rngs=rngs) for kind in heads})
        self.pass_memory = nnx.Dict({kind: nnx.Linear(width, width, rngs=rngs) for kind in self.kinds[1:-1]})
        self.pass_hidden = nnx.Dict({kind: nnx.Linear(width, width, rngs=rngs) for kind in self.kinds[1:-1]})
        self.outputs = nnx.Dict({kind: output_layer(width, head, rngs) for kind, head in heads.items()})

    def __call__(self, inputs: Inputs, labels: None, dropout: Dropout) -> Outputs:
        fact = drop(jax.nn.relu(self.encoder(self.embedding(inputs.input_ids), inputs.mask)), dropout)
        first_memory = first_hidden = jnp.zeros_like(fact)
        logits = {}
        for kind in self.kinds:
            (memory, hidden), _ = self.cells[kind]((first_memory, first_hidden), fact)
            logits[kind] = self.outputs[kind](hidden)
            if kind in self.kinds[1:-1]:
                memory, hidden = self.pass_memory[kind](memory), self.pass_hidden[kind](hidden)
            first_memory, first_hidden = first_memory + memory, first_hidden + hidden
        return Outputs(logits)
