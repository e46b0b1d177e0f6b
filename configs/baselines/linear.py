"""TF-IDF of the fact and of the defendant's sentences, with a linear model for each label kind."""

from hrn_jax.config import Config


def configure(config: Config) -> None:
    config.data.dataset = "multiljp"
    config.model.family = "linear"
    config.model.pretrained = None
