"""Computes a file's digest in the form that an index or a lock file gives."""

import hashlib
from functools import partial
from pathlib import Path

#: The algorithms that can be checked. SHAKE is omitted, since its digests may be arbitrarily short.
HASH_ALGORITHMS = frozenset(hashlib.algorithms_guaranteed - {"shake_128", "shake_256"})
_BLAKE2B_256_HEX_LENGTH = 64


def compute_digest(path: Path, algorithm: str, expected_digest: str) -> str:
    """Return the hexadecimal digest of ``path`` to compare with ``expected_digest``.

    "blake2b" names both the 256-bit and the 512-bit variant, so the length of ``expected_digest`` selects one.
    """
    is_blake2b_256 = algorithm == "blake2b" and len(expected_digest) == _BLAKE2B_256_HEX_LENGTH
    constructor = partial(hashlib.blake2b, digest_size=32) if is_blake2b_256 else algorithm
    with path.open("rb") as file:
        return hashlib.file_digest(file, constructor).hexdigest()
