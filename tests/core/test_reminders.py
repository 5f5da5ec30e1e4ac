from roundel_core.agent.reminders import RULES, Note
from tests.core.story import agent, fails, given, is_allowed, model_calls, returns, seconds_pass
from tests.core.test_compression import fill, working


def notes(story):
    return [(each.rule, each.severity) for each in story.all("reminder.issued")]


def calls(*outcomes):
    return [
        each for nth, outcome in enumerate(outcomes) for each in (model_calls(("look", {"n": nth})), outcome("look"))
    ]


def test_failures_bring_a_warning_once_and_a_critical_note_when_they_get_worse():
    story = given(agent()).when(*calls(returns, returns, returns, returns, fails, fails, fails, fails))
    assert notes(story) == [("failures", "warning")]
    assert notes(story.when(*calls(fails, fails))) == [("failures", "warning"), ("failures", "critical")]


def test_each_run_of_the_same_call_is_remarked_on_once():
    same = [model_calls("look"), returns("look")] * 4
    story = given(agent()).when(*same, model_calls("pay"), returns("pay"), *same)
    assert notes(story) == [("repeats", "warning")] * 2


def test_a_budget_that_is_nearly_spent_is_remarked_on():
    story = given(agent(), budget={"steps": 12}).when(*calls(*[returns] * 5))
    assert story.prompt.messages[-1].text.startswith("[Reminder, warning] 83% of your budget of steps")


def test_old_todos_are_remarked_on_only_if_the_agent_asks():
    def a_day_later(**keys):
        done = model_calls(("todo", {"items": [{"text": "Pay", "status": "completed"}]})), is_allowed("todo")
        return notes(given(agent(**keys)).when(*done, seconds_pass(86401), *calls(returns)))

    assert (a_day_later(), a_day_later(reminders={"old_todos": True})) == ([], [("old_todos", "info")])
    assert a_day_later(reminders={"old_todos": {"hours": 48}}) == []


def test_five_compressions_are_remarked_on():
    story = working(compression={"method": "extractive"}, reminders={"context": False}, max_iterations=999)
    for _ in range(6):
        fill(story)
    assert notes(story) == [("compressions", "info")]


def test_the_most_severe_comes_first_and_a_rule_that_raises_is_passed_over():
    complaints = []
    rules = {
        "mild": lambda seen: Note("info", "Mild", str(seen.mind.conversation.size)),
        "broken": lambda seen: 1 / 0,
        "grave": lambda seen: Note("critical", "Grave"),
    }
    story = given(agent(), reminders=RULES | rules, on_error=lambda what, error: complaints.append(what))
    assert (notes(story), complaints) == ([("grave", "critical"), ("mild", "info")], ["reminder broken"])
