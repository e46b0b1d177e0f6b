"""Character n-grams as hashes, so that what is learned from them holds no text."""

import numpy as np

BUCKETS = 2**22
# Stored models know their n-grams by this hash, so it never changes. The factor is 2**64 over the golden ratio.
_FACTOR, _SHIFT = np.uint64(0x9E3779B97F4A7C15), np.uint64(64 - 22)


def hashed_ngrams(text: str, longest: int) -> np.ndarray:
    """The bucket of every run of 1 to `longest` characters, with repeats. `HashingVectorizer` is many times slower."""
    characters = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32).astype(np.uint64)
    hashes = [characters * _FACTOR]
    for offset in range(1, longest):
        hashes.append((hashes[-1][:-1] ^ characters[offset:]) * _FACTOR)
    return (np.concatenate(hashes) >> _SHIFT).astype(np.int32)
