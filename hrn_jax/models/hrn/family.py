"""Settles an HRN's spec from the config and the training cases, and hands it to the gradient learner."""

import dataclasses
import functools

import jax
import numpy as np

from hrn_jax.cases.case import MAX_DEFENDANTS, OUTCOME_KINDS
from hrn_jax.chain.answers import AnswerFormat, check_spelling, words_to_spell
from hrn_jax.chain.grammar import answer_pieces, closing_tokens
from hrn_jax.chain.questions import PromptBuilder
from hrn_jax.chain.readings import make_reader
from hrn_jax.chain.tasks import Chain
from hrn_jax.config import Config
from hrn_jax.console import log
from hrn_jax.datasets.corpus import Corpus
from hrn_jax.datasets.splits import Splits
from hrn_jax.errors import UserError
from hrn_jax.hardware.devices import is_cpu
from hrn_jax.models.decisions import find_candidates
from hrn_jax.models.gradient import GradientLearner
from hrn_jax.models.hrn.embedding_rows import DECAY, TrainedRows
from hrn_jax.models.hrn.examples import Examples
from hrn_jax.models.hrn.generation import local_generator
from hrn_jax.models.hrn.initializers import Initializer, find_initializer
from hrn_jax.models.hrn.ngrams import fit_ngrams
from hrn_jax.models.hrn.objective import candidate_objectives
from hrn_jax.models.hrn.spec import HrnSpec
from hrn_jax.models.linear.config import LinearConfig
from hrn_jax.models.objective import ParamGroup
from hrn_jax.models.sampler import Sampler
from hrn_jax.storage.weight_files import HostParams

load_spec = HrnSpec.load


def make_learner(config: Config, splits: Splits, dataset: str, resumed: HrnSpec | None) -> GradientLearner:
    chain = _chain_for(config.chain, splits.train.labels.kinds)

    @functools.cache
    def initializer() -> Initializer:
        words = words_to_spell(splits.train.labels, chain.tasks)
        return find_initializer(config.model, splits.train, words, is_real=dataset != "synthetic")

    spec = resumed or _new_spec(config, chain, splits.train, dataset, initializer())
    examples = Examples(splits.train, spec.prompt_builder)
    log.info(examples.sizes.describe_reading())
    by_case = spec.reader.shares_encodings
    sampler = Sampler(examples.sizes.questions, config.train, by_case=by_case, seed=config.seed)

    def first_params() -> HostParams:
        network = initializer().weights(spec, config.seed)
        stored = spec.trained_rows.split(network) if spec.trained_rows else network
        return stored | (fit_ngrams(spec.ngrams, splits.train) if spec.ngrams else {})

    def validation_memory() -> int:
        device = jax.local_devices()[0]
        if is_cpu(device) or not (splits.valid or splits.test):
            return 0
        return local_generator(spec, spec.execution(config.model.precision, device)).most_memory()

    return GradientLearner(
        spec=spec,
        settings=config.train,
        sampler=sampler,
        objectives=functools.partial(candidate_objectives, config, spec, examples, sampler),
        group_of=_group_with_bert if spec.architecture.bert else _group_with_t5,
        first_params=first_params,
        validation_memory=validation_memory,
    )


def _new_spec(config: Config, chain: Chain, corpus: Corpus, dataset: str, initializer: Initializer) -> HrnSpec:
    tokenizer, bert = initializer.tokenizer, initializer.architecture.bert
    if bert and chain.paragraph_tokens > bert.max_length:
        raise UserError(f"chain.paragraph_tokens must be at most {bert.max_length}, the positions that this BERT has.")
    check_spelling(tokenizer, corpus.labels, chain.tasks, source=config.model.pretrained or "this run")
    answers = AnswerFormat(tokenizer, corpus.labels)
    architecture = dataclasses.replace(
        initializer.architecture,
        vocab_size=tokenizer.size,
        output_size=tokenizer.size if config.model.head == "full" else len(answer_pieces(answers)),
        # The decoder is told where each defendant is named if one encoding serves all questions, and so marks nobody,
        # or if it is a new one on BERT, which does not learn to find the mark.
        pooled_tokens=MAX_DEFENDANTS if make_reader(chain, tokenizer).shares_encodings or bert else 0,
    )
    # With this much to spare, the grammar never has to close an answer that is as long as a gold one.
    spare = max(closing_tokens(answers, task.answers) for task in chain.tasks)
    kinds = {kind for task in chain.tasks if not task.per_case for kind in task.answers}
    sizes = Examples(corpus, PromptBuilder(chain, answers)).sizes
    by_probability = chain.decision == "probability"
    return HrnSpec(
        architecture=architecture,
        chain=chain,
        tokenizer=tokenizer,
        labels=corpus.labels,
        answer_tokens=sizes.longest_answer + spare,
        candidates=find_candidates(corpus, kinds) if by_probability else {},
        ngrams=LinearConfig.of(corpus, kinds) if by_probability and chain.ngram_weight else None,
        trained_rows=_trained_rows(answers, sizes.used_ids),
        dataset=dataset,
    )


def _trained_rows(answers: AnswerFormat, used_ids: set[int]) -> TrainedRows | None:
    tokenizer = answers.tokenizer
    special = {tokenizer.pad_id, tokenizer.unk_id, tokenizer.missing_label_id, *tokenizer.vocabulary.opening}
    ids = np.union1d(answer_pieces(answers), [*special, *used_ids]).astype(np.int32)
    return TrainedRows(ids) if len(ids) < tokenizer.size // 2 else None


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


def _group_with_t5(name: str) -> ParamGroup:
    is_table = name in ("embedding", DECAY, "head") or name.endswith("relative_bias.table")
    return ParamGroup("embedding" if is_table else "general", decayed=not name.endswith("norm.scale"))


def _group_with_bert(name: str) -> ParamGroup:
    if name in ("embedding", DECAY) or name.startswith("encoder."):
        return ParamGroup("encoder", decayed=not name.endswith(("bias", "scale")))
    return _group_with_t5(name)
