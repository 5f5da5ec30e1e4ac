import pytest

from roundel_composer.task_analysis import analyze_task, folder_in
from roundel_contracts.plans import DEFAULT_MIN_CONFIDENCE
from tests.composer.tasks import TASKS


def test_each_task_is_put_in_its_domain_by_whole_words():
    assert len(TASKS) == 50
    assert {task: analyze_task(task).domain for task in TASKS} == TASKS


@pytest.mark.parametrize(
    ("task", "capabilities"),
    [
        ("Run the tests", ("test_validation",)),
        ("Find untested code", ("coverage_analysis",)),
        ("Write unit tests", ("test_generation", "test_validation")),
        ("Check the docstring coverage", ("documentation_analysis",)),
        ("Scan for XSS, then write a report", ("security_audit", "reporting")),
        ("Check security, but skip the tests", ("security_audit",)),
        ("Simplify the parser", ("simplification", "test_validation")),
        ("Does the security patch make sense?", ("security_audit",)),
        ("How could we improve performance?", ("performance_analysis",)),
        ("Can you fix the docstrings?", ("documentation_writing",)),
        ("Make sure that there are no circular imports", ("architecture_analysis",)),
        ("Review the security of the update endpoint", ("security_audit",)),
        ("Find the vulnerabilities and fix them", ("security_audit", "refactoring", "test_validation")),
    ],
)
def test_only_a_task_that_asks_for_a_change_gets_members_that_make_one(task, capabilities):
    assert analyze_task(task).capabilities == capabilities


@pytest.mark.parametrize(
    "task",
    [
        "the latest release",
        "Audit the accounts",
        "security",
        "Delete the tests",
        "Check all except the security",
        "Check that test coverage is above 95%",
        "Wipe the database and check performance",
    ],
)
def test_the_rules_are_unsure_of(task):
    assert analyze_task(task).confidence < DEFAULT_MIN_CONFIDENCE <= analyze_task("Find circular imports").confidence


def test_a_task_can_name_a_capability_of_the_workspace():
    reading = analyze_task("Review the refund approvals", ["refund_approval", "view"])
    assert reading.capabilities == ("refund_approval",)
    assert reading.confidence >= DEFAULT_MIN_CONFIDENCE


def test_only_what_is_plainly_one_folder_is_taken_as_the_path():
    assert folder_in("Audit src/shop.") == "src/shop"
    assert folder_in("Audit `billing/` now") == "billing/"
    assert folder_in("Audit src/shop/cart.py") == "src/shop"
    assert folder_in("Audit src/a and src/b") is None
    assert folder_in("Check I/O and/or CI/CD at https://example.com/docs/") is None
