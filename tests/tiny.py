"""A config that trains in seconds: 24 synthetic cases, three epochs and a bit, with every kind of dropout."""

BASE = "demo"


def configure(config):
    config.data.synthetic_cases = 24
    sizes = config.model.scratch
    sizes.pieces, sizes.width, sizes.hidden, sizes.heads, sizes.encoder_layers, sizes.decoder_layers = (
        700,
        16,
        24,
        2,
        1,
        1,
    )
    config.chain.paragraphs, config.chain.paragraph_tokens = 2, 32
    config.chain.decision = "greedy"
    config.train.batch_size, config.train.max_steps, config.train.validate_every = 32, 24, 1
    config.train.dropout = config.train.token_dropout = 0.1
    config.train.log_every, config.train.save_every = 1, 5
