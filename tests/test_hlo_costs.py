"""The accelerator estimates' reading of compiled programs, against sums done by hand."""

import jax
import jax.numpy as jnp
import pytest

from benchmarks.hlo_costs import Program, Rates

RATES = Rates(flops_per_second=1e3, bytes_per_second=1e30, launch_seconds=0)
EXCHANGE = """
ENTRY %main (shard: bf16[2,8]) -> f32[2,8] {
  %shard = bf16[2,8]{1,0} parameter(0)
  %whole = bf16[8,8]{1,0} all-gather(%shard), dimensions={0}
  %gradient = f32[8,8]{1,0} convert(%whole)
  %small = (f32[8,8]{1,0}, /*index=1*/f32[8,8]{1,0}) all-reduce(%gradient, %gradient), to_apply=%add
  ROOT %part = f32[2,8]{1,0} reduce-scatter(%gradient), dimensions={0}, to_apply=%add
}
"""


def test_a_loops_body_counts_once_for_each_trip_and_a_slice_for_its_own_size():
    def program(x, layers, count):
        def through_layers(_, x):
            return jax.lax.scan(lambda x, weights: (x @ weights, None), x, layers)[0]

        return jax.lax.fori_loop(0, count, through_layers, x)

    text = jax.jit(program).lower(jnp.ones((8, 64)), jnp.ones((20, 64, 64)), 0).compile().as_text()
    cost, products = Program(text).cost(RATES, [3]), 3 * 20
    assert cost.flops == products * 2 * 8 * 64 * 64 == pytest.approx(1e3 * cost.seconds)
    assert products <= cost.launches < 10 * products
    assert 1 < cost.bytes / (products * 4 * 64 * 64) < 5  # The whole stack at every trip would be over 20.
    with pytest.raises(AssertionError, match="fewer"):
        Program(text).cost(RATES, [3, 1])


def test_bytes_sent_round_a_ring():
    assert Program(EXCHANGE).bytes_sent(4) == (128 + 2 * 512 + 256) * 3 / 4
