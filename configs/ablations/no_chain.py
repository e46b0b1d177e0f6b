"""Plain mT5: articles, charges and term as three separate questions."""

from hrn_jax.chain.tasks import Task
from hrn_jax.config import Config

BASE = "base"


def configure(config: Config) -> None:
    config.chain.tasks = (
        Task(name="articles", prompt="适用法条", answers=("articles",)),
        Task(name="charges", prompt="认定罪名", answers=("charges",)),
        Task(name="term", prompt="判处刑期", answers=("term",)),
    )
