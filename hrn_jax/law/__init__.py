"""The Criminal Law as data, and what it looks for in a fact. No model."""
