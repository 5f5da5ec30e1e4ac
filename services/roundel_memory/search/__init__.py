"""Finding passages: by keyword, by vector, and by the patterns that build on both."""
