"""Chinese BERT on the first 512 pieces of the fact, with a linear head for each label kind."""

from hrn_jax.config import Config


def configure(config: Config) -> None:
    config.data.dataset = "multiljp"
    config.model.family = "bert"
    config.model.pretrained = "google-bert/bert-base-chinese"
    config.model.classifier.max_tokens = 512
    config.train.learning_rate = 3e-5  # HRN's 1e-3 is far above what BERT is fine-tuned at.
