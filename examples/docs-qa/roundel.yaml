memory:
  embedder: {model: Xenova/all-MiniLM-L6-v2}
