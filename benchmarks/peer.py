"""Fusion-in-Decoder on Hugging Face's PyTorch mT5, as the authors run it, carefully tuned, and tuned and compiled.

All are given their tokens ready made, and may batch questions across the chain's stages, which flatters them.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.utils.mkldnn
import transformers
from transformers.modeling_outputs import BaseModelOutput

from benchmarks.workload import readings_of, spec_of
from hrn_jax.chain.readings import Reading
from hrn_jax.training.plan import Plan

_IGNORED = -100
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class ReleasedPeer:
    """As the authors run it: float32, every fact padded to K × M, the full untied head, and `generate`."""

    train_batch, predict_batch = (8, 32) if DEVICE == "cuda" else (2, 4)
    fuses_optimizer = False

    def __init__(self, plan: Plan, precision: str = "float32") -> None:
        self.dtype = getattr(torch, precision)
        self.plan, self.spec, self.readings = plan, spec_of(plan), readings_of(plan)
        self.longest_reading = max(self.readings, key=lambda reading: sum(reading.lengths))
        self.row_of_token = torch.arange(self.spec.tokenizer.size, device=DEVICE)
        with torch.device(DEVICE):
            self.model = self.build(transformers.AutoConfig.from_pretrained(str(plan.config.model.pretrained)))

    def build(self, config: Any) -> Any:
        return _untied_mt5(config, rows=self.spec.tokenizer.size, outputs=self.spec.tokenizer.size)

    def trainer(self) -> Callable[[], None]:
        self.model.train()
        optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-5, weight_decay=1e-4, fused=self.fuses_optimizer)
        size = self.plan.config.train.batch_size

        def update(readings: Sequence[Reading]) -> None:
            tokens = sum(len(reading.questions[0].answer) for reading in readings)
            for batch in self.batches(readings, self.train_batch):
                (self._summed_loss(batch) / tokens).backward()
            assert torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0).isfinite()
            optimizer.step()
            optimizer.zero_grad()

        def one_pass() -> None:
            for start in range(0, len(self.readings), size):
                update(self.readings[start : start + size])
            synchronize()

        update([self.longest_reading])  # Warms up, and makes the optimizer's state.
        return one_pass

    def predictor(self) -> Callable[[], None]:
        self.prepare_to_predict()

        @torch.inference_mode()
        def answer(batch: Sequence[Reading]) -> None:
            length = max(len(reading.questions[0].answer) for reading in batch)
            settings = {"min_new_tokens": length, "max_new_tokens": length, "do_sample": False}
            output = self.model.generate(
                **self.encode(batch), **settings, output_logits=True, return_dict_in_generate=True
            )
            confidence = torch.stack(output.logits).float().log_softmax(-1).max(-1).values.sum(0)
            assert output.sequences.shape[1] == length + 1 and confidence.isfinite().all()

        def one_pass() -> None:
            for batch in self.batches(self.readings, self.predict_batch):
                answer(batch)

        answer([self.longest_reading])
        return one_pass

    def prepare_to_predict(self) -> None:
        self.model.eval().to(self.dtype)

    def batches(self, readings: Sequence[Reading], size: int) -> list[Sequence[Reading]]:
        return [readings[start : start + size] for start in range(0, len(readings), size)]

    def encode(self, batch: Sequence[Reading]) -> dict[str, Any]:
        """The decoder's arguments: each reading's encoded paragraphs, end to end."""
        return self.encode_padded(batch, self.spec.chain.paragraphs, self.spec.chain.paragraph_tokens)

    def encode_padded(self, batch: Sequence[Reading], count: int, size: int) -> dict[str, Any]:
        ids, mask = self.padded(batch, count, size)
        encoded = self.model.encoder(input_ids=ids.flatten(0, 1), attention_mask=mask.flatten(0, 1)).last_hidden_state
        fused = BaseModelOutput(last_hidden_state=encoded.reshape(len(batch), count * size, -1))
        return {"encoder_outputs": fused, "attention_mask": mask.flatten(1).long()}

    def padded(self, batch: Sequence[Reading], count: int, size: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Ids and their mask, both [readings, count, size]."""
        tokens, lengths = np.zeros((len(batch), count, size), np.int64), np.zeros((len(batch), count), np.int64)
        for row, reading in enumerate(batch):
            reading.write_into(tokens[row], lengths[row])
        mask = torch.tensor(np.arange(size) < lengths[..., None], device=DEVICE)
        return self.row_of_token[torch.tensor(tokens, device=DEVICE)], mask

    def _summed_loss(self, batch: Sequence[Reading]) -> torch.Tensor:
        questions = [reading.questions[0] for reading in batch]
        answers = [self.row_of_token[list(question.answer)] for question in questions]
        labels = torch.nn.utils.rnn.pad_sequence(answers, batch_first=True, padding_value=_IGNORED)
        weights = torch.tensor([self.spec.chain.tasks[one.task].weight for one in questions], device=DEVICE)
        inputs = self.model.prepare_decoder_input_ids_from_labels(labels)
        with torch.autocast(DEVICE, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            logits = self.model(**self.encode(batch), decoder_input_ids=inputs, use_cache=False).logits
        losses = torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten(), reduction="none")
        return (losses.view_as(labels) * weights[:, None]).sum()


class TunedPeer(ReleasedPeer):
    """With every saving of hrn_jax's `base` that PyTorch allows without compiling. docs/performance.md lists them."""

    train_batch, predict_batch = (8, 32) if DEVICE == "cuda" else (1, 4)
    fuses_optimizer = True

    def build(self, config: Any) -> Any:
        """The embedding has only the pieces in use, and its first rows are those of the head: the answers' pieces."""
        answer_tokens = [token for reading in self.readings for token in reading.questions[0].answer]
        in_head = np.union1d([config.pad_token_id, config.eos_token_id, *answer_tokens], self.spec.grammar.pieces)
        in_use = [token for reading in self.readings for token in (*reading.fact, *reading.prefix)]
        self.tokens = [*in_head.tolist(), *np.setdiff1d(in_use, in_head).tolist()]
        self.row_of_token[self.tokens] = torch.arange(len(self.tokens))

        config.dense_act_fn = "gelu_pytorch_tanh"  # The same function as mT5's "gelu_new", in one kernel.
        model = _untied_mt5(config, rows=len(self.tokens), outputs=len(in_head))
        for module in list(model.modules()):
            dropout = getattr(module, "dropout", None)
            if isinstance(dropout, torch.nn.Dropout):
                module.dropout = _SharedDropout(dropout.p)
            elif isinstance(dropout, float):  # Attention's.
                module.dropout = 0.0
        return model

    def prepare_to_predict(self) -> None:
        """PyTorch multiplies float32 with MKL, which on AMD's processors is half as fast as its oneDNN."""
        super().prepare_to_predict()
        if DEVICE == "cpu" and self.dtype == torch.float32:
            torch.utils.mkldnn.to_mkldnn(self.model.encoder.block)
            for block in self.model.decoder.block:
                torch.utils.mkldnn.to_mkldnn(block.layer[1].EncDecAttention)

    def batches(self, readings: Sequence[Reading], size: int) -> list[Sequence[Reading]]:
        """Of similar lengths. On a CPU only the decoder sees a batch, so the answers' lengths matter most."""

        def lengths(reading: Reading) -> tuple[int, int]:
            fact, answer = sum(reading.lengths), len(reading.questions[0].answer)
            return (fact, answer) if DEVICE == "cuda" else (answer, fact)

        return super().batches(sorted(readings, key=lengths), size)

    def encode(self, batch: Sequence[Reading]) -> dict[str, Any]:
        count, size = max(len(one.lengths) for one in batch), max(max(one.lengths) for one in batch)
        if DEVICE == "cuda":
            return self.encode_padded(batch, count, size)
        ids, _ = self.padded(batch, count, size)
        encoded = [self._encode_alone(own, reading.lengths) for own, reading in zip(ids, batch, strict=True)]
        pad = torch.nn.utils.rnn.pad_sequence
        mask = pad([torch.ones(len(states), dtype=torch.long) for states in encoded], batch_first=True)
        fused = BaseModelOutput(last_hidden_state=pad(encoded, batch_first=True))
        return {"encoder_outputs": fused, "attention_mask": mask}

    def _encode_alone(self, ids: torch.Tensor, lengths: Sequence[int]) -> torch.Tensor:
        """One reading stays in a CPU's cache. Its paragraphs of equal length go together, with no padding or mask."""
        states = []
        for length, indices in itertools.groupby(range(len(lengths)), key=lengths.__getitem__):
            states.append(self.model.encoder(input_ids=ids[list(indices), :length]).last_hidden_state.flatten(0, 1))
        return torch.cat(states)


class CompiledPeer(TunedPeer):
    """With `torch.compile`. A shape that is met first gets a program of its own, and the others share one."""

    def trainer(self) -> Callable[[], None]:
        self.model.encoder.compile()
        self.model.decoder.compile()
        return super().trainer()

    def prepare_to_predict(self) -> None:
        self.model.eval().to(self.dtype)
        self.model.encoder.compile(options={"freezing": True})


class _SharedDropout(torch.nn.Dropout):
    """One mask for the whole sequence, as in the original T5 and in hrn_jax. It draws far fewer random numbers."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * super().forward(x.new_ones(len(x), 1, x.shape[-1])) if self.training else x


def _untied_mt5(config: Any, *, rows: int, outputs: int) -> Any:
    config.vocab_size = rows
    model = transformers.MT5ForConditionalGeneration(config)
    model.lm_head = torch.nn.Linear(config.d_model, outputs, bias=False)  # It came out tied to the embedding.
    return model


def device_memory() -> int | None:
    return torch.cuda.max_memory_allocated() if DEVICE == "cuda" else None


def synchronize() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()
