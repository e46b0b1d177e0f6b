"""Inputs for a tiny mT5, and the logits that Hugging Face's Flax and PyTorch models give for them."""

from pathlib import Path

import numpy as np

FIXTURE = str(Path(__file__).parent.parent / "fixtures/tiny-mt5")
EXPECTED = np.load(f"{FIXTURE}/expected.npz")
INPUTS = EXPECTED["paragraphs"], EXPECTED["lengths"], EXPECTED["decoder_input"]


def their_logits(torch, model, paragraphs, lengths, decoder_input):
    mask = torch.tensor(np.arange(paragraphs.shape[-1]) < lengths[..., None]).long()
    encoded = model.encoder(torch.tensor(paragraphs).long().flatten(0, 1), mask.flatten(0, 1)).last_hidden_state
    fused = (encoded.reshape(len(paragraphs), -1, encoded.shape[-1]),)
    inputs = torch.tensor(decoder_input).long()
    return model(encoder_outputs=fused, attention_mask=mask.flatten(1), decoder_input_ids=inputs).logits
