import pytest

from roundel_memory.graph.facts import SAME, Facts, entity
from roundel_memory.graph.rule_extractor import extract_by_rules


def facts_of(text):
    facts = Facts()
    extract_by_rules(facts, facts.mention(entity("document", "Doc", "doc")), text)
    return facts


def found(text):
    return {(it.type, it.name) for it in facts_of(text).entities.values()} - {("document", "Doc")}


@pytest.mark.parametrize(
    ("text", "entities"),
    [
        ("The Payment Gateway raises ERR_4012.", {("concept", "Payment Gateway"), ("error", "ERR_4012")}),
        ("Postgres stores it. Sadly we lost it.", {("concept", "Postgres")}),
        ("Alice Smith owns it. Later, Alice left.", {("person", "Alice Smith")}),
        ("It was seen by Dr. Okafor and @bo.", {("person", "Okafor"), ("person", "bo")}),
        ("TODO: rotate the keys.\n- [ ] call the bank", {("task", "rotate the keys"), ("task", "call the bank")}),
        ("We decided to pay\nlater.", {("decision", "We decided to pay later")}),
        ("a boundary layer forms, and the boundary layer is thin", {("concept", "boundary layer")}),
        ("Yesterday Grace Hopper said so. Later, Grace left.", {("person", "Grace Hopper")}),
        ("Unfortunately Postgres fails. Restart Redis when it does.", {("concept", "Postgres"), ("concept", "Redis")}),
        ("Nudge Night Desk now. It is for Night Desk.", {("concept", "Night Desk")}),
        ("Build Service is slow. New York is far.", {("concept", "Build Service"), ("concept", "New York")}),
        ("Sally Ride owns it. Kimberly Jones wrote it.", {("person", "Sally Ride"), ("person", "Kimberly Jones")}),
        ("これは「返金規程」とサーバーの話です。", {("concept", "返金規程"), ("concept", "サーバー")}),
    ],
)
def test_entities_are_found_by_their_shape(text, entities):
    assert found(text) == entities


def test_spellings_of_a_name_are_one_thing_and_other_names_are_not():
    assert len({entity("concept", name).key for name in ("Café Bills", "the cafe-bill", "CafeBill")}) == 1
    assert len({entity("concept", name).key for name in ("C", "C++", "C#", "AWS", "AW", "バス", "パス")}) == 7


@pytest.mark.parametrize(
    ("text", "alias", "name"),
    [
        ("We keep a service level agreement (SLA).", "SLA", "service level agreement"),
        ("Atlas, also known as the Billing Engine, is old.", "Atlas", "Billing Engine"),
    ],
)
def test_a_text_can_give_a_thing_another_name(text, alias, name):
    assert (entity("concept", alias).key, entity("concept", name).key, SAME) in facts_of(text).links


def test_when_there_is_too_much_concepts_go_first():
    facts = facts_of(" ".join(f"It has Name{n}." for n in range(50)) + " It has Name7. It fails with ERR_1.")
    facts.keep(3)
    assert {it.name for it in facts.entities.values()} == {"Doc", "ERR_1", "Name7"}
    assert len(facts.links) == 2
