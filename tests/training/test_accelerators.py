"""The choices that only an accelerator meets, on fake devices."""

import dataclasses

import jax
import pytest

from hrn_jax.errors import UserError
from hrn_jax.hardware.devices import GIB
from hrn_jax.hardware.sharding import make_mesh
from hrn_jax.models import gradient
from hrn_jax.models.hrn import family
from hrn_jax.nn import attention
from hrn_jax.nn.execution import choose_execution
from tests.runs import tiny_plan


@dataclasses.dataclass(frozen=True, eq=False)  # Each is new to the cache of choices.
class FakeDevice:
    platform: str
    compute_capability: str = ""
    memory: int = 16 * GIB

    def memory_stats(self):
        return {"bytes_limit": self.memory}


@pytest.mark.parametrize(
    ("device", "precision", "cudnn_works", "expected"),
    [
        (("gpu", "8.6"), "auto", True, ("bfloat16", "cudnn")),
        (("gpu", "12.0"), "auto", False, ("bfloat16", "plain")),
        (("gpu", "8.6"), "float32", True, ("float32", "plain")),
        (("gpu", "7.0"), "auto", True, ("float32", "plain")),
        (("tpu",), "auto", True, ("bfloat16", "plain")),
    ],
)
def test_a_device_gets_its_precision_and_kernel(monkeypatch, device, precision, cudnn_works, expected):
    if cudnn_works:
        monkeypatch.setattr(attention, "_cudnn", attention._plain)
    execution = choose_execution(precision, FakeDevice(*device), heads=2, head_size=8, length=16)
    assert (execution.dtype, execution.kernel) == expected


def test_micro_batches_follow_the_memory_and_the_model_and_their_rows_are_decoded_together():
    def usual_section(device, *settings):
        learner = tiny_plan("train.batch_size=200", *settings).learner
        return next(iter(learner.objectives(device, 1))).batches.sections[0]

    def readings(memory, *settings):
        return usual_section(FakeDevice("tpu", memory=memory), *settings).micro_batches[0][1]

    assert 1 <= readings(2**19) < readings(2**21) < readings(GIB)
    assert readings(2**21, "model.scratch.encoder_layers=6") < readings(2**21)
    assert usual_section(FakeDevice("tpu")).rows_together > usual_section(jax.devices()[0]).rows_together == 1


def test_validation_that_cannot_fit_is_refused_before_the_first_step(monkeypatch):
    learner = tiny_plan("model.precision=float32").learner
    monkeypatch.setattr(family, "is_cpu", lambda device: False)
    needed = learner.validation_memory()
    assert needed > 0
    step = next(learner.candidate_steps(jax.devices()[0], make_mesh(jax.devices())))
    monkeypatch.setattr(gradient, "compile_to_fit", lambda *_: (step, None))
    monkeypatch.setattr(gradient, "memory_needed", lambda compiled: 0)
    monkeypatch.setattr(gradient, "total_memory", lambda device: needed)
    with pytest.raises(UserError, match=r"Validation needs .*chain\.paragraphs"):
        next(learner.updates(0, {}))
