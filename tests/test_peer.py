"""The speed benchmark's tuned PyTorch must compute what the authors' set-up does, or its speed would mean nothing."""

import pytest

from benchmarks import random_model
from tests.runs import SAMPLES, tiny_plan

torch = pytest.importorskip("torch")


def test_the_tuned_peer_gives_the_released_ones_logits_and_both_run(monkeypatch):
    from benchmarks import peer

    cases = str(SAMPLES / "multiljp.jsonl")
    sizes = {"d_model": 16, "d_ff": 24, "num_heads": 2, "d_kv": 8, "num_layers": 1, "num_decoder_layers": 1}
    monkeypatch.setitem(random_model.SIZES, "tiny", sizes | {"vocab_size": 7000})
    model = random_model.random_model("tiny", cases)
    plan = tiny_plan(f"model.pretrained={model}", f"data.train={cases}", "chain.reading=per_question")
    released, tuned = peer.ReleasedPeer(plan), peer.TunedPeer(plan)

    batch = sorted(released.readings, key=lambda reading: sum(reading.lengths))[:: len(released.readings) - 1]
    weights, tokens = released.model.state_dict(), tuned.tokens
    for name in weights:
        if name.endswith(("shared.weight", "embed_tokens.weight")):
            weights[name] = weights[name][tokens]
    in_head = tokens[: tuned.model.lm_head.out_features]
    tuned.model.load_state_dict(weights | {"lm_head.weight": weights["lm_head.weight"][in_head]})

    def logits(one):
        inputs = one.row_of_token[torch.tensor([reading.questions[0].answer[:1] for reading in batch])]
        return one.model.eval()(**one.encode(batch), decoder_input_ids=inputs).logits

    torch.testing.assert_close(logits(tuned), logits(released)[..., in_head], atol=1e-4, rtol=1e-4)
    for one in (released, tuned):
        one.readings = batch
        one.trainer()()
        one.predictor()()
