import pytest

from roundel_contracts.configuration import Configuration
from roundel_core.validation import names_used
from roundel_project.contexts import validation_context

REAL = {"provider": "openai-compatible", "base_url": "http://127.0.0.1:1/v1", "model": "m"}


@pytest.mark.parametrize(
    ("model", "asks"), [({"provider": "scripted", "script": [{"text": "Refunded."}]}, False), (REAL, True)]
)
def test_a_scripted_model_writes_no_part_of_a_release_review(model, asks):
    known = validation_context(Configuration(models={"default": model}), {}, {}, {}).definitions
    assert bool(names_used(known["release_review"])) == asks
