"""Lawformer (Xiao et al., 2021), a Longformer trained on Chinese judgments, with a linear head for each label kind."""

from hrn_jax.config import Config


def configure(config: Config) -> None:
    config.data.dataset = "multiljp"
    config.model.family = "lawformer"
    # Its main branch has only a PyTorch pickle. This commit is the hub's conversion to safetensors, refs/pr/3.
    config.model.pretrained = "thunlp/Lawformer@9c0c3e703761cff78b7837aea5f5e613de449b36"
    config.model.classifier.max_tokens = 2304
    config.train.learning_rate = 3e-5  # HRN's 1e-3 is far above what BERT is fine-tuned at.
