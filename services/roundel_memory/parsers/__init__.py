"""Parses files into chunks that can be cited. Everything here blocks, so call it in a thread."""

from roundel_memory.parsers.chunks import CHUNK_CHARS, Chunk, ParsedFile, UnparsableFile
from roundel_memory.parsers.files import chunk_text, parse_file

__all__ = ["CHUNK_CHARS", "Chunk", "ParsedFile", "UnparsableFile", "chunk_text", "parse_file"]
