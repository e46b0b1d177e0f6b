import argparse

import pytest

from hrn_jax.flags import add_cluster_flags
from hrn_jax.hardware import cluster


@pytest.mark.parametrize(
    ("env", "local_device_ids"),
    [
        ({"CUDA_VISIBLE_DEVICES": "0"}, [0]),
        ({"CUDA_VISIBLE_DEVICES": "3"}, [0]),
        ({"CUDA_VISIBLE_DEVICES": "GPU-8932f937"}, [0]),
        ({"CUDA_VISIBLE_DEVICES": "0,1,2,3"}, None),
        ({"CUDA_VISIBLE_DEVICES": "3", "JAX_LOCAL_DEVICE_IDS": "0"}, None),
        ({}, None),
    ],
)
def test_a_task_that_sees_one_gpu_takes_it_whatever_its_rank(monkeypatch, env, local_device_ids):
    calls = []
    monkeypatch.setattr("jax.distributed.initialize", lambda **options: calls.append(options))
    monkeypatch.setattr("jax.config.update", lambda *_: None)
    monkeypatch.setattr("os.environ", {"SLURM_LOCALID": "3", **env})
    parser = argparse.ArgumentParser()
    add_cluster_flags(parser)
    assert cluster._initialize(parser.parse_args(["--distributed"]))
    assert calls == [{"local_device_ids": local_device_ids}]
