"""Encryption at rest, with AES-256-GCM. A process has one set of keys; with none, values are stored as they are.

An encrypted value says which key it needs and how long it is, so it can be told apart wherever it stands: a blob's
pieces are encrypted one by one, and Postgres joins them.
"""

import hmac
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from roundel_contracts.problems import Unavailable

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

MARK = b"\xffROUNDL1"
"""The prefix of an encrypted value, which no UTF-8 text can have. The key's id, a length, a nonce and the ciphertext
follow.
"""
_ID_END, _LENGTH_END, _NONCE_END = 12, 16, 28
OVERHEAD = _NONCE_END + 16


class MissingKey(Unavailable):
    def __init__(self, id: bytes) -> None:
        detail = f"The database is encrypted with a key that ROUNDEL_ENCRYPTION_KEYS lacks, whose id is {id.hex()}."
        super().__init__(f"{detail} Add that key.", "encryption_key_missing")


class _Keys:
    by_id: dict[bytes, "AESGCM"] = {}  # noqa: RUF012 - the process's one set
    writing: bytes = b""
    for_hashes: bytes = b""


def use(keys: Sequence[bytes]) -> None:
    """Set this process's keys. The first encrypts, and any of them decrypts."""
    _Keys.by_id, _Keys.for_hashes = {id_of(key): _cipher(key) for key in keys}, b""
    _Keys.writing = next(iter(_Keys.by_id), b"")


def id_of(key: bytes) -> bytes:
    return hmac.digest(key, b"id", "sha256")[: _ID_END - len(MARK)]


def key_ids() -> list[bytes]:
    """The ids of this process's keys, beginning with the one that encrypts."""
    return list(_Keys.by_id)


def hash_key() -> bytes:
    """The key of look-up hashes, so that nobody without the encryption keys can check a guess against them."""
    return _Keys.for_hashes


def use_hash_key(key: bytes) -> None:
    _Keys.for_hashes = key


def encrypt(content: bytes) -> bytes:
    if not _Keys.writing:
        return content
    nonce, length = next(_NONCES), len(content) + OVERHEAD - _LENGTH_END
    return b"".join(
        (MARK, _Keys.writing, length.to_bytes(4), nonce, _Keys.by_id[_Keys.writing].encrypt(nonce, content, None))
    )


def decrypt(stored: bytes) -> bytes:
    """Decrypt a value. Plaintext is returned unchanged. Tampered data becomes empty, which readers report as damage."""
    return _decrypt_value(stored) if stored.startswith(MARK) else stored


def decrypt_pieces(stored: bytes) -> bytes:
    """Like `decrypt`, for text joined from pieces, any of which may be encrypted."""
    if MARK not in stored:
        return stored
    parts, done = [], 0
    while (start := stored.find(MARK, done)) >= 0:
        end = start + _LENGTH_END + int.from_bytes(stored[start + _ID_END : start + _LENGTH_END])
        parts += [stored[done:start], _decrypt_value(stored[start:end])]
        done = end
    return b"".join([*parts, stored[done:]])


def _decrypt_value(value: bytes) -> bytes:
    from cryptography.exceptions import InvalidTag

    if (cipher := _Keys.by_id.get(id := value[len(MARK) : _ID_END])) is None:
        raise MissingKey(id)
    try:
        return cipher.decrypt(value[_LENGTH_END:_NONCE_END], value[_NONCE_END:], None)
    except (InvalidTag, ValueError):
        return b""


def _cipher(key: bytes) -> "AESGCM":
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    return AESGCM(key)


def random_values(size: int) -> Iterator[bytes]:
    """Random values of `size` bytes. They are drawn in bulk, since each system call releases the GIL."""
    while True:
        drawn = os.urandom(256 * size)
        yield from (drawn[start : start + size] for start in range(0, len(drawn), size))


_NONCES = random_values(_NONCE_END - _LENGTH_END)
"""The source of nonces, which only the event loop's thread may use."""
