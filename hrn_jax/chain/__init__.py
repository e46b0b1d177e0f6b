"""The paper without JAX: its tasks, their prompts and answers, the paragraphs read for them, and a case's progress."""
