"""Plain NumPy for one unpadded row at a time, written from the papers' equations."""

import numpy as np
from scipy.special import expit as sigmoid
from scipy.special import softmax


def elu(x):
    return np.where(x > 0, x, np.expm1(x))


def relu(x):
    return np.maximum(x, 0)


def norm(x):
    return x / x.sum()


def project(x, onto):
    return onto * (x @ onto) / (onto @ onto + 1e-10)


class Weights:
    def __init__(self, params):
        self.params = {name: np.float64(array) for name, array in params.items()}

    def __getitem__(self, name):
        return self.params[name]

    def embed(self, ids):
        return self["embedding.embedding"][ids]

    def dense(self, name, x):
        return x @ self[f"{name}.kernel"] + self.params.get(f"{name}.bias", 0)

    def convolve(self, words):
        responses = []
        for index, width in enumerate((2, 3, 4, 5)):
            kernel, bias = (self[f"encoder.convolutions.{index}.{part}"] for part in ("kernel", "bias"))
            padded = np.pad(words, ((0, width), (0, 0)))
            runs = [padded[start : start + width].ravel() @ kernel + bias for start in range(len(words))]
            responses.append(np.max(runs, axis=0))
        return np.concatenate(responses)

    def lstm(self, name, x, memory, hidden):
        enter, forget, new, leave = np.split(
            self.dense(f"{name}.dense_i", x) + self.dense(f"{name}.dense_h", hidden), 4
        )
        memory = sigmoid(forget) * memory + sigmoid(enter) * np.tanh(new)
        return memory, sigmoid(leave) * np.tanh(memory)

    def bigru(self, name, inputs):
        def run(direction, kernel, inputs):
            states = [np.zeros(len(kernel))]
            for x in inputs:
                given, carried = np.split(self.dense(f"{name}.{direction}", x), 3), np.split(states[-1] @ kernel, 3)
                reset, update = sigmoid(given[0] + carried[0]), sigmoid(given[1] + carried[1])
                states.append(update * states[-1] + (1 - update) * np.tanh(given[2] + reset * carried[2]))
            return np.array(states[1:])

        forward, backward = self[f"{name}.recurrent"]
        return np.hstack([run("forward", forward, inputs), run("backward", backward, inputs[::-1])[::-1]])


def attend(scores, states):
    return softmax(scores) @ states
