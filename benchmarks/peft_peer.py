"""A language model in transformers with PEFT, asked one question at a time, as the usual fine-tuning tools ask it.

It has fused attention and AdamW, no padding, and a head of only the answers' pieces. For prediction the adapters are
merged.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import peft
import torch
import transformers

from benchmarks.peer import DEVICE, synchronize
from benchmarks.workload import readings_of, spec_of
from hrn_jax.text.tokenizer import LanguageModelTokenizer
from hrn_jax.training.plan import Plan


class _Text(NamedTuple):
    prompt: torch.Tensor  # With the fact.
    answer: torch.Tensor  # Rows of the head.
    weight: float


class PeftPeer:
    """The plan's questions and adapters."""

    def __init__(self, plan: Plan) -> None:
        spec, self.settings, lora = spec_of(plan), plan.config.train, plan.config.model.lora
        tokenizer, self.dtype = spec.tokenizer, getattr(torch, plan.config.model.precision)
        assert isinstance(tokenizer, LanguageModelTokenizer)
        self.pieces = torch.tensor(tokenizer.ordinary_ids[spec.head_tokens], device=DEVICE)
        self.texts = []
        for reading in readings_of(plan):
            fact = [*reading.prefix, *reading.fact[reading.positions[0]], reading.eos_id, tokenizer.decoder_start_id]
            for task, _, prompt, answer in reading.questions:
                ids, rows = tokenizer.ordinary_ids[[*fact, *prompt]], np.searchsorted(spec.head_tokens, answer)
                tensors = torch.tensor(ids, device=DEVICE), torch.tensor(rows, device=DEVICE)
                self.texts.append(_Text(*tensors, spec.chain.tasks[task].weight))
        model: Any = transformers.AutoModelForCausalLM.from_pretrained(
            str(plan.config.model.pretrained), dtype=self.dtype
        )
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight[self.pieces.cpu()])
        adapters = peft.LoraConfig(r=lora.rank, lora_alpha=round(lora.alpha), target_modules="all-linear")
        self.model = peft.get_peft_model(model, adapters).to(DEVICE)

    def trainer(self) -> Callable[[], None]:
        trained = [weight for weight in self.model.train().parameters() if weight.requires_grad]
        optimizer, size = torch.optim.AdamW(trained, lr=1e-5, fused=True), self.settings.batch_size

        def update(texts: list[_Text]) -> None:
            for prompt, answer, weight in texts:
                input_ids = torch.cat([prompt, self.pieces[answer[:-1]]])[None]
                with torch.autocast(DEVICE, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
                    logits = self.model(input_ids, use_cache=False, logits_to_keep=len(answer)).logits[0]
                loss = torch.nn.functional.cross_entropy(logits.float(), answer, reduction="sum")
                (weight * loss / sum(len(text.answer) for text in texts)).backward()
            assert torch.nn.utils.clip_grad_norm_(trained, 1.0).isfinite()
            optimizer.step()
            optimizer.zero_grad()

        def one_pass() -> None:
            for start in range(0, len(self.texts), size):
                update(self.texts[start : start + size])
            synchronize()

        update([self.texts[0]._replace(prompt=self.texts[0].prompt[-64:])])  # Warms up.
        return one_pass

    def predictor(self) -> Callable[[], None]:
        model = self.model.merge_and_unload().eval()

        @torch.inference_mode()
        def answer(prompt: torch.Tensor, length: int) -> None:
            input_ids, cache = prompt[None], None
            for _ in range(length):
                output = model(input_ids, past_key_values=cache, use_cache=True, logits_to_keep=1)
                input_ids, cache = self.pieces[output.logits.argmax(-1)], output.past_key_values

        def one_pass() -> None:
            for text in self.texts:
                answer(text.prompt, len(text.answer))
            synchronize()

        answer(self.texts[0].prompt[-64:], 2)
        return one_pass
