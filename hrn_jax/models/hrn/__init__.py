"""HRN: Fusion-in-Decoder, its batches and loss, constrained decoding, and running the chain."""
