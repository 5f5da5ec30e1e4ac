"""A draft that turns out to be reasoning, in a protocol that cannot take text back."""

from types import SimpleNamespace

from roundel_contracts.conversation import WITHDRAWN
from roundel_gateway.protocols.ag_ui_events import EventWriter
from roundel_gateway.protocols.follower import TextDelta


def test_ag_ui_closes_the_draft_and_gives_the_answer_a_message_of_its_own():
    writer = EventWriter(SimpleNamespace(id="run", steps={"a": SimpleNamespace(name="a")}), [], [])
    messages = {}
    for update in (TextDelta("a", 3, "5000"), TextDelta("a", 3, "", replaces=True), TextDelta("a", 3, "50")):
        for event in writer.events(update):
            messages[event.message_id] = messages.get(event.message_id, "") + getattr(event, "delta", "")
    assert list(messages.values()) == [f"5000\n\n{WITHDRAWN}", "50"]
