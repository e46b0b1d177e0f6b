"""All that can be settled before any weights are loaded: the data, the chain, the model's outline, the steps."""

import dataclasses
from typing import Any, Self

from hrn_jax.cases.case import MAX_DEFENDANTS, OUTCOME_KINDS
from hrn_jax.chain.answers import AnswerFormat, check_spelling, words_to_spell
from hrn_jax.chain.grammar import answer_pieces, closing_tokens
from hrn_jax.chain.questions import PromptBuilder
from hrn_jax.chain.tasks import Chain
from hrn_jax.chain.tokenizer import Tokenizer
from hrn_jax.config import Config, Data
from hrn_jax.console import log
from hrn_jax.datasets.corpus import Corpus
from hrn_jax.datasets.splits import Splits, log_summary, multiljp_splits, splits_from_files
from hrn_jax.datasets.synthetic import synthetic_splits
from hrn_jax.errors import UserError
from hrn_jax.models.hrn.examples import Examples
from hrn_jax.models.hrn.fusion import param_shapes
from hrn_jax.models.hrn.initializers import Initializer, find_origin
from hrn_jax.models.hrn.spec import HrnSpec
from hrn_jax.storage.workdir import FORMAT_VERSION
from hrn_jax.training.sampler import Sampler


@dataclasses.dataclass(frozen=True)
class Plan:
    name: str
    config: Config
    splits: Splits
    origin: Initializer
    spec: HrnSpec
    examples: Examples
    order: Sampler

    @classmethod
    def make(cls, name: str, config: Config, resumed_tokenizer: Tokenizer | None = None) -> Self:
        dataset, splits = _load(config.data)
        log_summary(splits)
        labels = splits.train.labels
        chain = _chain_for(config.chain, labels.kinds)
        origin = find_origin(config.model, splits.train, words_to_spell(labels, chain.tasks), resumed_tokenizer)
        check_spelling(origin.tokenizer, labels, chain.tasks, source=config.model.pretrained or "this run")
        answers = AnswerFormat(origin.tokenizer, labels)
        examples = Examples(splits.train, PromptBuilder(chain, answers))
        architecture = dataclasses.replace(
            origin.architecture,
            vocabulary=origin.tokenizer.size,
            outputs=origin.tokenizer.size if config.model.head == "full" else len(answer_pieces(answers)),
            pooled_tokens=MAX_DEFENDANTS if chain.reading == "once" else 0,
        )
        # With this much to spare, the grammar never has to close an answer that is as long as a gold one.
        answer_tokens = examples.sizes.longest_answer + max(closing_tokens(answers, t.answers) for t in chain.tasks)
        spec = HrnSpec(
            architecture=architecture,
            chain=chain,
            tokenizer=origin.tokenizer,
            labels=labels,
            answer_tokens=answer_tokens,
            dataset=dataset,
        )
        order = Sampler(examples.sizes.questions, config.train, by_case=chain.reading == "once", seed=config.seed)
        return cls(name, config, splits, origin, spec, examples, order)

    @property
    def held_out(self) -> dict[str, Corpus]:
        splits = {"valid": self.splits.valid, "test": self.splits.test}
        return {split: corpus for split, corpus in splits.items() if corpus is not None}

    @property
    def parameters(self) -> int:
        return sum(leaf.size for leaf in param_shapes(self.spec.architecture).values())

    @property
    def disk_bytes(self) -> int:
        """Two checkpoints, each with Adam's two moments, and the best weights. A third exists while it is written."""
        return 4 * self.parameters * (2 * 3 + 1)

    def to_json(self) -> dict[str, Any]:
        corpora = {"train": self.splits.train, "valid": None, "test": None} | self.held_out
        return {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "dataset": self.spec.dataset,
            "config": dataclasses.asdict(self.config),
            "data": {split: corpus and corpus.fingerprint for split, corpus in corpora.items()},
            "steps": self.order.steps,
        }


def _load(data: Data) -> tuple[str, Splits]:
    if data.train:
        return "files", splits_from_files(data.train, data.valid, data.test, split_seed=data.split_seed)
    if data.multiljp or data.dataset == "multiljp":
        return "multiljp", multiljp_splits(data.multiljp)
    log.info("The cases are synthetic: scores on them say nothing about real cases.")
    return "synthetic", synthetic_splits(data.synthetic_cases)


def _chain_for(chain: Chain, kinds: tuple[str, ...]) -> Chain:
    restricted = chain.restricted_to(kinds)
    if not any(kind in OUTCOME_KINDS for task in restricted.tasks for kind in task.answers):
        raise UserError(
            f"No task answers articles, charges or a term that the cases have. They have {', '.join(kinds)}."
        )
    kept = [task.name for task in restricted.tasks]
    if dropped := [task.name for task in chain.tasks if task.name not in kept]:
        log.info(f"The cases are labelled only with {', '.join(kinds)}. Dropped tasks: {', '.join(dropped)}.")
    log.info("Tasks: " + "; ".join(f"{task.name} ({', '.join(task.answers)})" for task in restricted.tasks))
    return restricted
