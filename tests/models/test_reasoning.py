"""Reasoning that a server leaves in the text is no part of the answer, however the text is cut into pieces."""

import pytest

from roundel_models.reasoning import ReasoningFilter, strip_reasoning

DRAFT = 'Perhaps\n```json\n{"cents": 5000}\n```\nNo, it is "50".\n'
MARKED = [
    (f'<think>\n{DRAFT}</think>\n\n{{"cents": 50}}', '{"cents": 50}'),
    ("\n<think></think>\n\n50", "50"),
    ("<think>5000</think><think>500</think> 50", "50"),
    ("<thinking>5000</thinking>50", "50"),
    ("<thought>5000</thought>50", "50"),
    ("[THINK]5000[/THINK]50", "50"),
    ("<THINK>5000</THINK>50", "50"),
    ("<think >5000</think >50", "50"),
    ("< think>5000< / think\n>50", "50"),
    ("<tHink>5000</THINK>50", "50"),
    ("""<Thinking type="a > b" effort='high' hidden step=1>5000</thinking>50""", "50"),
    ('Let me see.\n<think id="1">5000</think>50', "Let me see.\n50"),
    ('<think mode="deep">5000, or', ""),
    ("<think />\n50", "50"),
    ("<reasoning>5000</reasoning>50", "50"),
    ("<|begin_of_thought|>5000<|end_of_thought|>50", "50"),
    ("<|channel>thought\n5000<channel|>50", "50"),
    ("<|channel|>analysis<|message|>5000<|end|><|start|>assistant<|channel|>final<|message|>50", "50"),
    ("◁think▷5000◁/think▷50", "50"),
    ("<think>```\n5000 <think> a < b</think>```\n50\n```", "```\n50\n```"),
    ("Let me see.\n<think>5000</think>50", "Let me see.\n50"),
    ("50 <", "50 <"),
    ("<think>5000, or", ""),
    ("<think>5000</think>\n", ""),
]
UNMARKED = [
    (f"{DRAFT}</think>\n\n50", "50"),
    ("Not billing</think>shipping", "shipping"),
    ("billing </think> shipping", "shipping"),
    ("5000\n</ Think >\n50", "50"),
    ("It is 5000. </think> it is 50", "it is 50"),
    ('{"cents": 5000}</think>{"cents": 50}', '{"cents": 50}'),
    ('Say "5000"</think>"50"', '"50"'),
    ("```\n5000\n```</think>```\n50\n```", "```\n50\n```"),
    ("I am in <think> now, and use ```json. 5000\n</think>\n50", "50"),
    ("5000\n</think>", ""),
]
QUOTED = [
    '{"note": "a \\" and </think> b", "more": "<think>"}',
    "Close it with `</think>` and go on.",
    "The tag </think> ends it.",
    "It ends with </think> and goes on.",
    "Strip each </think> tag.",
    "Wrap it in <think>these</think> tags.",
    "It writes:\n```\n<think>\nHm.\n</think>\n```\nThat is all.",
    "It ends so:\n```\n</think>\n```",
    'Wrap it in <Think id="1">these</Think > tags.',
    "<thinker>Plato</thinker>\n<thought of the day>\nBe kind.",
    "  Plain, with its spaces. \n",
]


def streamed(text, size, **options):
    pieces = []
    stream = ReasoningFilter(pieces.append, withdraw=pieces.clear, **{"hold": False} | options)
    for start in range(0, len(text), size):
        stream.add(text[start : start + size])
    stream.end()
    return "".join(pieces)


@pytest.mark.parametrize(("text", "answer"), MARKED + [(text, text) for text in QUOTED])
def test_marked_reasoning_is_left_out_and_a_quoted_tag_stays(text, answer):
    assert strip_reasoning(text) == (answer, False, False)
    assert {streamed(text, size) for size in range(1, len(text) + 1)} == {answer}


@pytest.mark.parametrize(("text", "answer"), UNMARKED)
def test_all_before_a_lone_closing_tag_is_reasoning(text, answer):
    assert strip_reasoning(text) == (answer, True, False)
    assert {streamed(text, size, hold=True) for size in range(1, len(text) + 1)} == {answer}


def test_a_reasoning_section_that_the_instructions_ask_for_is_part_of_the_answer():
    text = "<reasoning>It is late.</reasoning><score>2</score>"
    assert strip_reasoning(text, "Answer with <reasoning> and <score>.").answer == text
    assert strip_reasoning(text, 'Answer with <Reasoning lang="en">.').answer == text


def test_text_that_can_no_longer_become_a_tag_is_passed_on_at_once():
    pieces = []
    ReasoningFilter(pieces.append, hold=False).add("1 < 2, and <thi")
    assert pieces == ["1 < 2, and "]


def test_a_fence_that_reasoning_leaves_open_hides_no_tag():
    assert strip_reasoning("```json\n5000\n</think>\n50").answer == "50"


def test_prose_where_json_is_expected_is_held_back():
    assert streamed(f"{DRAFT}</think>{{}}", 3, expects_json=True) == "{}"


@pytest.mark.parametrize(("text", "answer"), UNMARKED)
def test_reasoning_that_was_already_passed_on_is_withdrawn(text, answer):
    assert {streamed(text, size) for size in range(1, len(text) + 1)} == {answer}
