"""Batches, the step, the loop and its logs."""
