"""Secrets are masked in what people read of a team: its handoffs and its frames."""

from roundel_core.timeline.frames import frame
from tests.core.story import decided
from tests.core.troupe import agents, arranged, play


def test_secrets_that_a_reference_puts_into_text_are_masked_in_the_handoff():
    told = {"agent": "b", "input": "Summarise: ${steps.a.output}"}
    story = play(arranged("sequential", *agents("a"), told), parts={"a": {"password": "hunter2"}, "b": ""})
    assert story.view.handoffs[1].packet.objective == 'Summarise: {"password": "***"}'


def test_no_frame_shows_a_secret_that_a_question_a_plan_or_a_reviewer_quotes():
    planned = {
        "strategy": "pipeline",
        "roles": {"reviewer": {"agent": "a"}},
        "input": {"steps": [{"task": "${input}"}]},
    }
    planned["roles"]["executor"] = {"agent": "a"}
    story = play(arranged("sequential", planned, {"review": "Use ${input}?"}), parts={"a": "ok"}, input={"token": "s3"})
    story.when(decided("reject", feedback='Not {"token": "s3"}'))
    frames = [
        frame(it.seq, it.time, it.data.TYPE, it.data.VERSION, it.step, "", it.data.to_bytes()) for it in story.log
    ]
    assert 'Review asked: Use {"token":"***"}?' in [each["summary"] for each in frames]
    assert [each["type"] for each in frames if "s3" in str(each)] == []


def test_secrets_in_an_answer_that_is_json_text_are_masked_in_its_handoff():
    story = play(
        arranged("sequential", *agents("a", "b")), parts={"a": {"password": 'hun"ter2', "max_tokens": 5}, "b": ""}
    )
    assert story.view.handoffs[1].packet.summary == 'a: {"password": "***", "max_tokens": 5}'
