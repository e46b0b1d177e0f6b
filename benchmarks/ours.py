"""hrn_jax's side of the speed benchmark: the product's own step and decoding, from tokens on."""

import time
from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp
import numpy as np

from hrn_jax.cases.case import Case
from hrn_jax.chain.grammar import Grammar
from hrn_jax.chain.questions import PromptBuilder, Question
from hrn_jax.chain.tokenizer import END
from hrn_jax.hardware.devices import has_bfloat16, is_cpu
from hrn_jax.inference.predictor import Predictor
from hrn_jax.models.hrn.batches import to_devices
from hrn_jax.models.hrn.chain_state import Answer, ChainState
from hrn_jax.nn.execution import choose_execution
from hrn_jax.training.engine import Engine
from hrn_jax.training.optimizer import Rates
from hrn_jax.training.plan import Plan


def trainer(plan: Plan) -> tuple[Callable[[], None], float]:
    """One pass over the cases, and the seconds that compiling it took."""
    started = time.perf_counter()
    engine = Engine(plan)
    seconds = time.perf_counter() - started
    state = jax.block_until_ready(engine.start())

    def one_pass() -> None:
        nonlocal state
        for step in range(1, plan.order.steps + 1):
            batch = to_devices(engine.batches.share(step).batch, engine.batch_shapes)
            state, losses = jax.block_until_ready(engine.compiled(state, batch, Rates(1e-5, 1e-5)))
            assert np.isfinite(losses.total)

    return one_pass, seconds


def predictor(plan: Plan) -> tuple[Callable[[], None], float]:
    """Prediction compiles as it meets shapes, so this makes a first pass to compile and keeps its compile time."""
    spec, compiling = plan.spec, []
    execution = choose_execution(spec.architecture, spec.chain.paragraph_tokens, "auto", jax.devices()[0])
    weights = jax.device_put(plan.origin.weights(spec, 0))
    vars(spec)["grammar"] = _countdown(spec.grammar, spec.answer_tokens)
    model = Predictor(spec, weights, execution)

    def one_pass() -> None:
        states = [_GoldChainState(case, spec.prompt_builder) for case in plan.splits.train]
        model.generator.run_chain(model.loaded, states)
        assert sum(state.answered for state in states) == plan.order.per_epoch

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


def matmul_peak() -> tuple[str, float]:
    """The device, and the best FLOP/s of a large matrix product in the precision that training uses there."""
    device = jax.devices()[0]
    size = 2048 if is_cpu(device) else 8192
    matrix = jax.random.normal(jax.random.key(0), (size, size), jnp.bfloat16 if has_bfloat16(device) else jnp.float32)
    seconds = []
    for _ in range(30):
        started = time.perf_counter()
        (matrix @ matrix).block_until_ready()
        seconds.append(time.perf_counter() - started)
    return device.device_kind, 2 * size**3 / min(seconds)


class _GoldChainState(ChainState):
    """Asks the gold questions, each from the grammar state that gives the gold answer's length."""

    def __init__(self, case: Case, prompt_builder: PromptBuilder) -> None:
        super().__init__(case, prompt_builder)
        self.gold_questions, self.answered = prompt_builder.with_gold_answers(self.case), 0

    def questions(self, stage: Iterable[int]) -> list[Question]:
        return [one._replace(task=len(one.answer)) for one in self.gold_questions if one.task in stage]

    def record(self, question: Question, answer: Answer) -> None:
        assert len(answer.tokens) == len(question.answer)
        self.answered += 1


def _countdown(grammar: Grammar, longest: int) -> Grammar:
    """In state n, any piece but the end token leads to n - 1; from 1, only the end token leads on."""
    states = np.arange(longest + 1, dtype=np.int32)
    allowed = (states[:, None] == 1) == (grammar.pieces == END)
    return grammar._replace(
        starts=states,
        next_state=np.where(allowed, states[:, None] - 1, -1),
        spelled=np.full_like(states, -1),
        ahead=np.tile(grammar.ahead[0], (len(states), 1)),
        reserve=np.zeros_like(states),
    )
