import pytest

from tests.frameworks.project import GATES, answer
from tests.support.fake_models import FakeModel


@pytest.fixture(scope="module")
def model():
    with FakeModel("openai-compatible", answer) as fake:
        yield fake


@pytest.fixture
def afresh(roundel, model):
    (roundel.folder / "ledger.jsonl").unlink(missing_ok=True)
    model.requests.clear()
    GATES.clear()
