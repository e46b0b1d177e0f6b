"""HRN's network side: its backbones, its batches and loss, and the two ways of deciding an answer."""
