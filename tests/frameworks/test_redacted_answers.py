"""What a `durable` agent's model writes is redacted in each framework's own form of the reply too."""

import pytest

from roundel_values.redaction import PLACEHOLDER
from tests.frameworks.project import FRAMEWORKS, did, options_for, output
from tests.support.fake_models import FakeModel, Says
from tests.tools.test_redaction import CARD, IBAN, REDACT, leaks

pytestmark = pytest.mark.long


def answer(request):
    return Says(list(f"Paid {IBAN}.")) if request.replies else Says(calls=[("repay", {"order": CARD, "cents": 9})])


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_value_that_the_model_wrote_reaches_no_table_tool_or_later_prompt(deploy, shared_postgres, framework):
    with FakeModel("openai-compatible", answer) as model:
        options = options_for(framework, model)
        options["configuration"]["redact"] = REDACT | {"fields": ["name", "*_id"]}
        roundel = deploy("dev", **options)
        said = output(roundel.run("support", "Read the scan"))
    assert [PLACEHOLDER.sub("it", each) for each in (said, *did(roundel))] == ["Paid it.", "repay it 9"]
    assert leaks(roundel, shared_postgres, repr(model.requests)) == []
