"""T5, BERT and attention. Arrays in, arrays out; it knows no law.

Axes in the shape comments: B a batch, M tokens of a paragraph, S tokens attended to, Q sequences decoded together,
T decoder tokens, D width, N heads, H head size.
"""
