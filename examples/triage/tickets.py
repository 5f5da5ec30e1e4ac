"""Prints 500 made-up tickets. One of them is noise, which no model can sort."""

import json

TEXTS = ("The site is down", "I was charged twice", "How do I export?", "My invoice is wrong", "How do I log in?")

print(json.dumps({"tickets": [{"id": n, "text": "asdf" if n == 137 else TEXTS[n % 5]} for n in range(500)]}))
