"""Runs the chain over batches of cases, and opens and exports saved models."""
