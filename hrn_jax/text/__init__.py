"""From text to numbers: normalising, tokenizers and hashed TF-IDF."""
