"""Predicts with a model of any family, and opens and exports saved models."""
