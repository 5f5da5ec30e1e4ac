"""A model's `options`, laid over the body of a request."""

from roundel_contracts.base import Json


def with_options(body: dict[str, Json], options: dict[str, Json]) -> dict[str, Json]:
    """Objects are merged and lists joined, so that `text.verbosity` does not cost the schema. Null removes a key."""
    merged = dict(body)
    for key, value in options.items():
        own = body.get(key)
        if isinstance(own, dict) and isinstance(value, dict):
            value = own | value
        elif isinstance(own, list) and isinstance(value, list):
            value = own + [item for item in value if item not in own]
        merged[key] = value
    return {key: value for key, value in merged.items() if value is not None} | {"stream": True}
