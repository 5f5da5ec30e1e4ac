from datetime import timedelta
from uuid import uuid4

import provider
import pytest

from roundel import Client, RunFailed

LOST = {"refund": True, "reason": "It was lost."}


@pytest.fixture(autouse=True)
def journal(roundel):
    """Gives the writes that the tools have made in this test."""
    (file := roundel.files / "journal.log").write_text("")
    return lambda: file.read_text().splitlines()


def open_case(roundel, charge, cents, verdict=LOST, event=None):
    roundel.model.says(verdict)
    answer = provider.dispute(roundel.client.url, charge, cents, event or uuid4().hex)
    roundel.clock.skip(0)  # Until the run waits for a person or the provider.
    return roundel.client.runs.get(answer.json()["id"])


def settle(roundel, refund, status="succeeded"):
    provider.settle(roundel.client.url, refund, status, uuid4().hex).raise_for_status()


def vote(roundel, name, review, decision):
    with Client(roundel.client.url, roundel.client.keys.create(name, role="reviewer").key) as person:
        person.reviews.decide(review.id, decision)
    roundel.clock.skip(0)


def test_a_small_refund_needs_nobody(roundel, journal):
    run = open_case(roundel, "ch_mug", 1900)
    settle(roundel, "re_mug")
    assert run.result() == LOST
    assert journal() == ["booked 1900 for dp_mug", "refunded 1900 of ch_mug"]


def test_the_analyst_sees_the_receipt_and_may_refuse(roundel, journal):
    run = open_case(roundel, "ch_lamp", 4500, {"refund": False, "reason": "It was signed for."})
    assert (run.result()["refund"], journal()) == (False, [])
    assert "data:application/pdf;base64," in str(roundel.model.requests[0])


def test_a_large_refund_needs_two_people(roundel, journal):
    run = open_case(roundel, "ch_desk", 64900)
    (review,) = run.wait().reviews
    vote(roundel, "ada", review, "approve")
    assert journal() == ["booked 64900 for dp_desk"]
    vote(roundel, "grace", review, "approve")
    settle(roundel, "re_desk")
    assert run.result() == LOST
    assert journal() == ["booked 64900 for dp_desk", "refunded 64900 of ch_desk"]


@pytest.mark.parametrize("decision", ["abort", "reject"])
def test_stopping_the_refund_reverses_the_ledger_entry(roundel, journal, decision):
    run = open_case(roundel, "ch_desk", 64900)
    vote(roundel, "ada", run.wait().reviews[0], decision)
    with pytest.raises(RunFailed):
        run.result()
    assert journal() == ["booked 64900 for dp_desk", "booked -64900 for dp_desk"]


def test_a_reminder_goes_out_after_two_days_and_the_sixth_day_is_soon_enough(roundel, journal):
    run = open_case(roundel, "ch_mug", 1900)
    roundel.clock.skip(timedelta(hours=47))
    assert journal()[2:] == []
    roundel.clock.skip(timedelta(hours=2))
    assert journal()[2:] == ["reminded: The refund re_mug has not been confirmed after two days."]
    roundel.clock.skip(timedelta(days=4))
    settle(roundel, "re_mug")
    assert (run.result(), len(journal())) == (LOST, 3)


def test_after_a_week_of_silence_the_run_fails_and_the_entry_stands(roundel, journal):
    began = roundel.clock.now()
    with pytest.raises(RunFailed, match="not confirmed in a week"):
        open_case(roundel, "ch_mug", 1900).result()
    assert (roundel.clock.now() - began).days == 7
    assert [line.split()[0] for line in journal()] == ["booked", "refunded", "reminded:"]


def test_a_refund_that_the_provider_fails_is_taken_off_the_ledger(roundel, journal):
    run = open_case(roundel, "ch_mug", 1900)
    settle(roundel, "re_mug", "failed")
    with pytest.raises(RunFailed, match="did not pay"):
        run.result()
    assert journal()[2:] == ["booked -1900 for dp_mug"]


def test_a_redelivery_refunds_nothing_more(roundel, journal):
    run = open_case(roundel, "ch_mug", 1900, event="evt_twice")
    assert provider.dispute(roundel.client.url, "ch_mug", 1900, "evt_twice").json()["id"] == run.id
    roundel.clock.skip(0)
    assert journal() == ["booked 1900 for dp_mug", "refunded 1900 of ch_mug"]


def test_a_bad_signature_starts_nothing(roundel, monkeypatch):
    before = len(list(roundel.client.runs.list()))
    monkeypatch.setenv("STRIPE_WEBHOOK_SECRET", "whsec_another")
    assert provider.dispute(roundel.client.url, "ch_mug", 1900).status_code == 401
    assert len(list(roundel.client.runs.list())) == before
