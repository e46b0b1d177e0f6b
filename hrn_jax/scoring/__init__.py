"""Metrics, calibration and comparisons, from gold and predicted judgments."""
