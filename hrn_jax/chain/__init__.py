"""The reasoning chain as tokens: its tasks, their questions and answers, and the paragraphs read for them."""
