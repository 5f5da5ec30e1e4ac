"""Files as chunks that can be cited. Everything here blocks, so call it in a thread."""

from roundel_memory.reading.chunks import CHUNK_CHARS, Chunk, Read, Unreadable
from roundel_memory.reading.files import chunk_text, read

__all__ = ["CHUNK_CHARS", "Chunk", "Read", "Unreadable", "chunk_text", "read"]
