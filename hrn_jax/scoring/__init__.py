"""Metrics, significance tests and tables, from gold and predicted judgments."""
