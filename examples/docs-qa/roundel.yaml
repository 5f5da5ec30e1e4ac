memory:
  embedder: {model: Xenova/all-MiniLM-L6-v2}

models:
  # Needs no key, and only says so. With a real model's key in .env, delete this section.
  default:
    provider: rules
    rules:
      - text: I have no language model to write with. `roundel timeline RUN` shows the passages that I was given.
