"""Compiles the train step with the largest micro-batches that are useful and fit in a device's memory."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import jax
from jax.sharding import AbstractMesh, Mesh

from hrn_jax.errors import UserError
from hrn_jax.hardware.devices import GIB, memory_needed
from hrn_jax.models.hrn.layout import BatchSpec
from hrn_jax.models.hrn.objective import Objective
from hrn_jax.nn.architecture import Execution
from hrn_jax.training.optimizer import AdamW
from hrn_jax.training.plan import Plan
from hrn_jax.training.step import TrainStep

# Fact tokens in a micro-batch. A CPU is fastest while activations stay in its cache. An accelerator needs enough work
# to fill it; beyond that, larger micro-batches only mix long readings with short ones.
_CPU_TOKENS, _ACCELERATOR_TOKENS = 768, 9216
_ROW_TOKENS = 128  # Worth a pass over the decoder's weights. A narrow model gets less, or attention would dominate.
USABLE_SHARE = 0.9  # Of the memory. The rest is for kernels' workspace and fragmentation.


def candidate_steps(
    plan: Plan, execution: Execution, mesh: Mesh | AbstractMesh, *, on_cpu: bool
) -> Iterator[TrainStep]:
    """Steps that compute the same update, each in less memory than the one before."""
    settings, spec = plan.config.train, plan.spec
    tokens = settings.micro_batch_tokens or (_CPU_TOKENS if on_cpu else _ACCELERATOR_TOKENS)
    choices = {}
    for micro_batch_tokens, rematerialize in ((tokens, False), (tokens // 2, False), (tokens // 2, True), (1, True)):
        layout = BatchSpec.plan(
            plan.examples.sizes,
            batch_size=settings.batch_size,
            device_readings=math.ceil(plan.order.most_readings() / mesh.size),
            micro_batch_tokens=micro_batch_tokens,
            row_tokens=min(_ROW_TOKENS, spec.architecture.width // 2),
        )
        choices[layout, rematerialize] = Objective(
            architecture=spec.architecture,
            execution=dataclasses.replace(execution, rematerialize=rematerialize),
            layout=layout,
            task_weights=tuple(task.weight for task in spec.chain.tasks),
            dropout=settings.dropout,
        )
    return (TrainStep(one, AdamW(settings.clip_norm, settings.weight_decay), mesh) for one in choices.values())


def compile_to_fit(
    steps: Iterator[TrainStep], memory: int, options: Any = None
) -> tuple[TrainStep, jax.stages.Compiled]:
    """The program holds every shape that the corpus has, so no later batch can need more memory than it says."""
    for step in steps:
        compiled = step.trace().lower().compile(options)
        if (needed := memory_needed(compiled)) <= USABLE_SHARE * memory:
            return step, compiled
    raise too_large("Training on one reading at a time", needed, memory)


def too_large(work: str, needed: int, memory: int) -> UserError:
    return UserError(
        f"{work} needs {needed / GIB:.1f} GiB, and JAX has {memory / GIB:.1f} GiB of this device. Lower "
        "chain.paragraphs, use a smaller model, or on a GPU raise XLA_PYTHON_CLIENT_MEM_FRACTION from 0.75."
    )
