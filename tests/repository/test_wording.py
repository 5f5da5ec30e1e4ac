"""Nobody is shown a regular expression in the place of advice."""

from roundel_contracts.base import PATTERN_HINTS
from roundel_contracts.configuration import Configuration
from roundel_gateway.app import GatewayApp


def patterns(schema):
    if isinstance(schema, dict) and isinstance(schema.get("pattern"), str):
        yield schema["pattern"]
    for inner in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from patterns(inner)


def test_every_pattern_of_the_api_and_of_the_configuration_has_words():
    found = set(patterns([GatewayApp().openapi(), Configuration.model_json_schema()]))
    assert found and found - PATTERN_HINTS.keys() == set()
