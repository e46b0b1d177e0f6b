"""Hugging Face models, from the hub or a folder: their configs, tokenizers and weights."""
