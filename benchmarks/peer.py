"""Fusion-in-Decoder on Hugging Face's PyTorch mT5, in two forms.

As released: float32, every fact padded to K × M, the full untied head, and `generate`.
Tuned: the same model, with batches sorted by length and trimmed to their longest, and bfloat16 on a GPU.
Both are given their tokens ready made, and may batch questions across the chain's stages, which flatters them.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from transformers.modeling_outputs import BaseModelOutput

from benchmarks.workload import readings_of, spec_of
from hrn_jax.chain.readings import Reading
from hrn_jax.training.plan import Plan

_IGNORED = -100
_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_TRAIN_BATCH, _PREDICT_BATCH = (8, 32) if _DEVICE == "cuda" else (2, 4)


class Peer:
    def __init__(self, plan: Plan, *, tuned: bool) -> None:
        self.plan, self.tuned, self.readings = plan, tuned, readings_of(plan)
        config = transformers.AutoConfig.from_pretrained(str(plan.config.model.pretrained))
        config.vocab_size = spec_of(plan).tokenizer.size
        with torch.device(_DEVICE):
            self.model: Any = transformers.MT5ForConditionalGeneration(config)
            self.model.lm_head = torch.nn.Linear(config.d_model, config.vocab_size, bias=False)  # It came out tied.
        self.in_bfloat16 = tuned and _DEVICE == "cuda"

    def trainer(self) -> Callable[[], None]:
        self.model.train()
        optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-5, weight_decay=1e-4, fused=self.tuned)
        size = self.plan.config.train.batch_size

        def update(readings: Sequence[Reading]) -> None:
            tokens = sum(len(reading.questions[0].answer) for reading in readings)
            for batch in self._batches(readings, _TRAIN_BATCH):
                (self._summed_loss(batch) / tokens).backward()
            assert torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0).isfinite()
            optimizer.step()
            optimizer.zero_grad()

        def one_pass() -> None:
            for start in range(0, len(self.readings), size):
                update(self.readings[start : start + size])
            _synchronize()

        update(self.readings[:1])  # Warms up, and makes the optimizer's state.
        return one_pass

    def predictor(self) -> Callable[[], None]:
        self.model.eval().to(torch.bfloat16 if self.in_bfloat16 else torch.float32)

        @torch.inference_mode()
        def answer(batch: Sequence[Reading]) -> None:
            length = max(len(reading.questions[0].answer) for reading in batch)
            settings = {"min_new_tokens": length, "max_new_tokens": length, "do_sample": False}
            output = self.model.generate(
                **self._encode(batch), **settings, output_logits=True, return_dict_in_generate=True
            )
            confidence = torch.stack(output.logits).float().log_softmax(-1).max(-1).values.sum(0)
            assert output.sequences.shape[1] == length + 1 and confidence.isfinite().all()

        def one_pass() -> None:
            for batch in self._batches(self.readings, _PREDICT_BATCH):
                answer(batch)

        answer(self.readings[:1])
        return one_pass

    def _batches(self, readings: Sequence[Reading], size: int) -> list[Sequence[Reading]]:
        ordered = sorted(readings, key=lambda reading: sum(reading.lengths)) if self.tuned else readings
        return [ordered[start : start + size] for start in range(0, len(ordered), size)]

    def _encode(self, batch: Sequence[Reading]) -> dict[str, Any]:
        chain = spec_of(self.plan).chain
        trimmed = max(len(reading.lengths) for reading in batch), max(max(reading.lengths) for reading in batch)
        count, size = trimmed if self.tuned else (chain.paragraphs, chain.paragraph_tokens)
        tokens, lengths = np.zeros((len(batch), count, size), np.int64), np.zeros((len(batch), count), np.int64)
        for row, reading in enumerate(batch):
            reading.write_into(tokens[row], lengths[row])
        ids, mask = (torch.tensor(array, device=_DEVICE) for array in (tokens, np.arange(size) < lengths[..., None]))
        encoded = self.model.encoder(input_ids=ids.flatten(0, 1), attention_mask=mask.flatten(0, 1)).last_hidden_state
        fused = BaseModelOutput(last_hidden_state=encoded.reshape(len(batch), count * size, -1))
        return {"encoder_outputs": fused, "attention_mask": mask.flatten(1).long()}

    def _summed_loss(self, batch: Sequence[Reading]) -> torch.Tensor:
        questions = [reading.questions[0] for reading in batch]
        answers = [torch.tensor(question.answer, device=_DEVICE) for question in questions]
        labels = torch.nn.utils.rnn.pad_sequence(answers, batch_first=True, padding_value=_IGNORED)
        weights = torch.tensor([spec_of(self.plan).chain.tasks[one.task].weight for one in questions], device=_DEVICE)
        inputs = self.model.prepare_decoder_input_ids_from_labels(labels)
        with torch.autocast(_DEVICE, torch.bfloat16, enabled=self.in_bfloat16):
            logits = self.model(**self._encode(batch), decoder_input_ids=inputs, use_cache=False).logits
        losses = torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten(), reduction="none")
        return (losses.view_as(labels) * weights[:, None]).sum()


def device_memory() -> int | None:
    return torch.cuda.max_memory_allocated() if _DEVICE == "cuda" else None


def _synchronize() -> None:
    if _DEVICE == "cuda":
        torch.cuda.synchronize()
