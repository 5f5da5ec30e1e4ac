"""Runs that a release left waiting, half-way through their writes, end as they would have under that release."""

from collections import Counter

import pytest

from tests.histories.answers import assert_it_answers_as_it_did
from tests.histories.releases import VERSIONS, restored, saved
from tests.histories.waiting.finishing import REPEATING, finish, ledger


@pytest.fixture(scope="module", params=VERSIONS)
def folder(request):
    return f"{request.param}/waiting"


@pytest.fixture(scope="module")
def notes(folder):
    return saved(folder, "notes")


@pytest.fixture(scope="module")
def bank(folder, tmp_path_factory):
    """Where the tools keep their ledger, which has the payments that were made before the upgrade."""
    bank = tmp_path_factory.mktemp("bank")
    (bank / "payments.log").write_text("".join(f"{payee}\n" for payee in saved(folder, "ledger")))
    return bank


@pytest.fixture(scope="module")
def roundel(folder, notes, bank, deploy_for_module, shared_postgres):
    url, files = restored(folder, shared_postgres), saved(folder, "project")
    environment = notes.get("environment", {}) | {"LEDGER": str(bank)}
    roundel = deploy_for_module("dev", database_url=url, files=files, environment=environment)
    yield roundel
    assert roundel.logged("error") == []


@pytest.fixture(scope="module")
def endings(roundel, notes):
    return finish(roundel, notes["runs"])


def test_its_views_timelines_and_prompts_read_as_they_did_also_from_rebuilt_projections(roundel, notes):
    assert_it_answers_as_it_did(roundel, notes)
    roundel.http.post("/v1/projections/rebuild").raise_for_status()
    assert_it_answers_as_it_did(roundel, notes)


def test_each_run_ends_as_it_would_have(endings, notes):
    def statuses(ended):
        return {name: each["status"] for name, each in ended.items()}

    assert statuses(endings) == statuses(notes["endings"])


def test_people_are_asked_what_they_would_have_been(endings, notes):
    def asked(ended):
        return {name: len(each["asked"]) if name in REPEATING else each["asked"] for name, each in ended.items()}

    assert asked(endings) == asked(notes["endings"])


def test_each_write_is_made_exactly_once(endings, notes, bank):
    assert Counter(ledger(bank)) == dict.fromkeys(notes["ledger_at_the_end"], 1)
    assert [payee for payee in ledger(bank) if payee.startswith("never")] == []
    assert "edited-later-0" in ledger(bank)


def test_a_payment_that_a_failed_run_made_before_the_upgrade_is_a_repeat_in_its_thread(endings):
    assert endings["thread-next"]["asked"] == ["repeat"]
