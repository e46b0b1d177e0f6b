"""hrn_jax's side of the speed benchmark: the product's own step and decoding, from tokens on."""

import argparse
import time
from collections.abc import Callable, Iterable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.workload import spec_of
from hrn_jax.cases.case import Case
from hrn_jax.chain.grammar import Grammar
from hrn_jax.chain.questions import PromptBuilder, Question
from hrn_jax.chain.state import Answer, ChainState
from hrn_jax.hardware.devices import is_cpu, total_memory
from hrn_jax.hardware.sharding import BY_DEVICE, make_mesh
from hrn_jax.models.gradient import GradientLearner, compile_to_fit
from hrn_jax.models.step import Placement, Rates, TrainStep
from hrn_jax.nn.execution import training_precision, without_cudnn
from hrn_jax.training.plan import Plan


def add_precision_flag(parser: argparse.ArgumentParser) -> None:
    choices = ["auto", "float32", "bfloat16"]
    parser.add_argument("--precision", choices=choices, default="auto", help="of all systems; auto is hrn_jax's choice")


def precision_for(mode: str, precision: str) -> str:
    device = jax.local_devices()[0]
    return training_precision(precision, device) if mode == "train" else without_cudnn(precision, device).precision


def trainer(plan: Plan) -> tuple[Callable[[], None], float]:
    """One pass over the cases, and the seconds that compiling it took."""
    learner, device = plan.learner, jax.local_devices()[0]
    assert isinstance(learner, GradientLearner)
    return trainer_of(learner, learner.candidate_steps(device, make_mesh([device])), range(1, learner.steps + 1))


def trainer_of(
    learner: GradientLearner, candidates: Iterable[TrainStep], steps: Sequence[int]
) -> tuple[Callable[[], None], float]:
    started = time.perf_counter()
    step, compiled = compile_to_fit(candidates, learner.state_shapes(), total_memory(jax.local_devices()[0]))
    seconds = time.perf_counter() - started
    state = jax.block_until_ready(learner.first_state())
    state.pop("frozen", None)

    def one_pass() -> None:
        nonlocal state
        for number in steps:
            batch = jax.device_put(
                step.objective.local_batch(number, Placement()).arrays, jax.NamedSharding(step.mesh, BY_DEVICE)
            )
            state, losses = compiled(state, batch, Rates(1e-5, 1e-5, 1e-5), learner.base_params())
        assert np.isfinite(losses.total)

    return one_pass, seconds


def predictor(plan: Plan) -> tuple[Callable[[], None], float]:
    """Prediction compiles as it meets shapes, so this makes a first pass to compile and keeps its compile time."""
    spec, compiling = spec_of(plan), []
    vars(spec)["grammar"] = _countdown(spec.grammar, spec.answer_tokens, spec.tokenizer.eos_id)
    # Its answers are not well formed, so only their length is read.
    vars(spec.prompt_builder.answers)["read"] = lambda kinds, tokens: {"tokens": len(tokens)}
    state = plan.learner.first_state()
    model = spec.bind(state["weights"] | state.get("frozen", {}), plan.config.model.precision)
    for answerer, _ in model.runner.answerers:
        vars(answerer)["start_state"] = lambda question: len(question.answer)

    def one_pass() -> None:
        states = [_GoldChainState(case, spec.prompt_builder) for case in plan.splits.train]
        model.runner.run_chain(model.device_params, states)
        assert sum(state.answered for state in states) == plan.learner.questions_after(plan.learner.steps)

    jax.monitoring.register_event_duration_secs_listener(
        lambda event, seconds, **_: compiling.append(
            seconds * event.endswith(("backend_compile_duration", "module_duration"))
        )  # type: ignore[arg-type]
    )
    one_pass()
    return one_pass, sum(compiling)


def device_memory() -> int | None:
    device = jax.devices()[0]
    return None if is_cpu(device) else device.memory_stats()["peak_bytes_in_use"]


def matmul_peak(precision: str) -> tuple[str, float]:
    """The device, and the best FLOP/s of a large matrix product."""
    device = jax.devices()[0]
    size = 2048 if is_cpu(device) else 8192
    matrix = jax.random.normal(jax.random.key(0), (size, size), precision)
    seconds = []
    for _ in range(30):
        started = time.perf_counter()
        jnp.matmul(matrix, matrix, precision="highest", preferred_element_type=jnp.float32).block_until_ready()
        seconds.append(time.perf_counter() - started)
    return device.device_kind, 2 * size**3 / min(seconds)


class _GoldChainState(ChainState):
    """Asks the gold questions, each from the grammar state that gives the gold answer's length."""

    def __init__(self, case: Case, prompt_builder: PromptBuilder) -> None:
        super().__init__(case, prompt_builder)
        self.gold_questions, self.answered = prompt_builder.with_gold_answers(self.case), 0

    def questions(self, stage: Iterable[int]) -> list[Question]:
        return [one for one in self.gold_questions if one.task in stage]

    def record(self, question: Question, answer: Answer) -> None:
        assert answer.fields["tokens"] == len(question.answer)
        self.answered += 1


def _countdown(grammar: Grammar, longest: int, eos_id: int) -> Grammar:
    """In state n, any piece but the end token leads to n - 1; from 1, only the end token leads on."""
    states = np.arange(longest + 1, dtype=np.int32)
    allowed = (states[:, None] == 1) == (grammar.pieces == eos_id)
    return grammar._replace(
        starts=states,
        next_state=np.where(allowed, states[:, None] - 1, -1),
        spelled=np.full_like(states, -1),
        ahead=np.tile(grammar.ahead[0], (len(states), 1)),
        reserve=np.zeros_like(states),
    )
