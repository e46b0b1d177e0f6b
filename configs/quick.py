"""N-grams, the law and the sentencing stage. It needs no download and no neural network, and suits a CPU."""

from hrn_jax.config import Config


def configure(config: Config) -> None:
    config.data.dataset = "multiljp"
    config.model.family = "quick"
    config.model.pretrained = None
