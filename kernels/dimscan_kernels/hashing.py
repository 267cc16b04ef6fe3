"""Hash cell names where Arrow holds them, to the same values as `pandas.util.hash_array` gives for Python's strings.

That is SipHash-2-4 (Aumasson and Bernstein 2012) of their UTF-8, and then the finaliser of SplitMix64.
"""

import numpy as np

from .arrays import Array, plain
from .runtime.compiler import inline
from .runtime.intrinsics import least, wide
from .runtime.stages import Schedule, Task, stage
from .runtime.windows import shift_left, shift_right

_KEY = np.frombuffer(b"0123456789123456" * 2, "<i8")  # pandas' default
_V0, _V1, _V2, _V3 = (np.frombuffer(b"somepseudorandomlygeneratedbytes", ">i8") ^ _KEY).tolist()
_MIX1, _MIX2 = np.array([0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64).view(np.int64).tolist()
_State = tuple[int, int, int, int]


@inline
def _rotated(word: int, count: int) -> int:
    return shift_left(word, count) | shift_right(word, 64 - count)  # type: ignore[no-any-return]


@inline
def _rounds(v0: int, v1: int, v2: int, v3: int, count: int) -> _State:
    for _ in range(count):
        v0, v2 = v0 + v1, v2 + v3
        v1, v3 = _rotated(v1, 13) ^ v0, _rotated(v3, 16) ^ v2
        v0, v2 = _rotated(v0, 32) + v3, v2 + v1
        v1, v3 = _rotated(v1, 17) ^ v2, _rotated(v3, 21) ^ v0
        v2 = _rotated(v2, 32)
    return v0, v1, v2, v3


@stage
def _hash(task: Task, content: Array, starts: Array, hashes: Array) -> None:
    for name in range(len(hashes)):
        text, (v0, v1, v2, v3) = content[starts[name] : starts[name + 1]], (_V0, _V1, _V2, _V3)
        for first in range(0, len(text) + 1, 8):
            word = len(text) << 56 if first + 8 > len(text) else 0
            for i in range(least(len(text) - first, 8)):
                word |= wide(text[np.uint64(first + i)]) << 8 * i
            v0, v1, v2, v3 = _rounds(v0, v1, v2, v3 ^ word, 2)
            v0 ^= word
        v0, v1, v2, v3 = _rounds(v0, v1, v2 ^ 0xFF, v3, 4)
        mixed = v0 ^ v1 ^ v2 ^ v3
        mixed = (mixed ^ shift_right(mixed, 30)) * _MIX1
        mixed = (mixed ^ shift_right(mixed, 27)) * _MIX2
        hashes[name] = mixed ^ shift_right(mixed, 31)


def hash_texts(content: Array, starts: Array) -> Array:
    """Text i is the bytes `content[starts[i]:starts[i + 1]]`."""
    hashes = np.empty(len(starts) - 1, np.int64)
    Schedule([_hash(plain(content), plain(starts), hashes)]).run(1, range(1))
    return hashes.view(np.uint64)
