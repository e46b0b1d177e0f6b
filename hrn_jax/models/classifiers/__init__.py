"""The paper's neural baselines: each reads a fact once for each defendant, and scores every label."""
