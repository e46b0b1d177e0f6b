"""mT5 with Fusion-in-Decoder. Arrays in, arrays out; it knows no law.

Axes in the shape comments: B readings, K paragraphs, M tokens of a paragraph, S = K * M, Q sequences of a reading,
T decoder tokens, D width, N heads, H head size, V rows of the output head.
"""
