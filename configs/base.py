"""The paper: mT5-small on MultiLJP. The tasks and their loss weights are in hrn_jax/chain/tasks.py."""

from hrn_jax.config import Config


def configure(config: Config) -> None:
    config.data.dataset = "multiljp"
    config.model.pretrained = "google/mt5-small"
    config.chain.reading = "per_question"
    config.chain.paragraphs = 3
    config.chain.paragraph_tokens = 768
    config.train.batch_size = 128
    config.train.epochs = 20
    config.train.learning_rate = 1e-3
