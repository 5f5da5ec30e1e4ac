"""What the core and the adapters make of attachments, wherever they stand."""

import json
from base64 import b64encode

import pytest

from roundel import File
from roundel_contracts.conversation import AssistantMessage, Prompt, ToolCall, ToolMessage, parts_of
from roundel_contracts.models import ModelSettings
from roundel_contracts.problems import Refused
from roundel_core.agent import prompts
from roundel_core.agent.conversation import clip
from roundel_core.strategies import BUILT_IN
from roundel_models.attachments import with_contents
from roundel_models.configured_model import load_provider
from roundel_models.errors import ModelError
from roundel_values.attachments import AttachmentContent, BadAttachment
from tests.attachments.samples import pdf, picture, stored
from tests.core.story import agent, decided, given, is_allowed, message, model_calls, models, pinned, returns, team
from tests.core.troupe import Troupe

SCAN, RECEIPT = picture(), pdf()
IMAGE, PDF = stored(SCAN), stored(RECEIPT, pages=3)
LINKED = {"name": "a.png", "url": "https://example.com/a.png", "type": "image"}
BASE64 = SCAN.url.partition(",")[2]


def urls(prompt):
    return [each.url for message in prompt.messages for each in getattr(message, "attachments", ())]


def shape(message):
    return [part.split("\n\n[Attached")[0] if isinstance(part, str) else part.name for part in parts_of(message)]


def test_a_list_keeps_the_order_of_its_text_and_attachments():
    input = ["Before:", IMAGE, {"type": "text", "text": "After:"}, PDF, "Compare them."]
    first = given(agent(), input=input).prompt.messages[0]
    assert shape(first) == ["Before:", "scan.png", "After:", "receipt.pdf", "Compare them."]
    assert first.text == "Before:\n\nAfter:\n\nCompare them."


@pytest.mark.parametrize(
    "input",
    [
        {"case": 7, "pages": [{"scan": SCAN.model_dump()}]},
        SCAN.model_dump(),
        [SCAN.model_dump(), RECEIPT.model_dump()],
        {"scan": SCAN.url},
        {"inline_data": {"mime_type": "image/png", "data": BASE64}},
        "data:image/png;base64," + "\n".join(BASE64[at : at + 76] for at in range(0, len(BASE64), 76)),
        f"Look: ![a scan]({SCAN.url}) and tell me.",
        [{"type": "image_url", "image_url": {"url": SCAN.url}}],
        [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": BASE64}}],
        {"content": [{"type": "image", "mimeType": "image/png", "data": BASE64}]},
    ],
)
def test_bytes_that_were_not_stored_are_attached_too_and_are_never_text(input):
    prompt = given(agent(), input=input).prompt
    assert urls(prompt)[0] == SCAN.url
    assert BASE64[:40] not in "".join(part for part in parts_of(prompt.messages[0]) if isinstance(part, str))


@pytest.mark.parametrize(
    "value",
    [
        {"type": "file", "url": "https://example.com/a.md", "name": "a.md", "sha": "3d21", "size": 7},
        {"type": "file", "url": "s3://bucket/a.pdf"},
        "It begins data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAA... and goes on.",
    ],
)
def test_what_only_looks_like_an_attachment_stays_data(value):
    first = given(agent(), input=value).prompt.messages[0]
    assert (first.attachments, first.text) == (
        (),
        value if isinstance(value, str) else json.dumps(value, separators=",:"),
    )


@pytest.mark.parametrize(
    "strategy", ["sequential", "parallel", "prompt_cached_sequential", "two_phase", "debate", "teaching", "refinement"]
)
@pytest.mark.parametrize("attachment", [IMAGE, SCAN.model_dump()], ids=["stored", "inline"])
def test_every_member_of_a_team_is_given_the_attachment(strategy, attachment):
    assert strategy in BUILT_IN
    members = team({"agent": "a"}, {"agent": "b"}, strategy=strategy)
    troupe = Troupe(members, parts={"a": "One.", "b": "Two."}, input={"scan": attachment}).play()
    assert troupe.view.status == "succeeded"
    for prompt in troupe.prompts.values():
        assert urls(prompt) == [attachment["url"]]
        assert BASE64[:40] not in prompt.system + prompt.messages[0].text


@pytest.mark.parametrize("attachment", [PDF, LINKED, File.from_bytes(b"a,b\n" * 9, "a.csv").model_dump()])
def test_one_in_a_template_in_a_judges_facts_or_in_an_earlier_output_is_attached(attachment):
    templated = team({"agent": "agent", "input": "Read ${input.it} closely."})
    judged = team(strategy="conditional", when="It is a receipt.", then={"agent": "agent"})
    prompts = [given(each, agent(), input={"it": attachment}).prompt for each in (templated, judged)]
    later = given(team({"tool": "look"}, {"agent": "agent"}), agent()).when(returns("look", {"it": attachment}))
    for prompt in (*prompts, later.prompt):
        assert (urls(prompt), "base64" in prompt.messages[0].text) == ([attachment["url"]], False)


def test_a_persons_answer_may_hold_one():
    story = given(agent(tools="ask_human")).when(model_calls(("ask_human", {"question": "Which?"})))
    assert urls(story.when(is_allowed("ask_human"), decided("modify", value=["This.", IMAGE])).prompt) == [IMAGE["url"]]


def test_a_sub_agent_is_given_what_its_task_names_and_nothing_else():
    story = given(agent(tools="task"), agent("reader", tools=[]), input=[IMAGE, PDF])
    story.when(model_calls(("task", {"agent": "reader", "prompt": f"Add up {PDF['url']}."})), is_allowed("task"))
    assert urls(story.prompt) == [PDF["url"]]


def test_a_steering_message_and_a_result_bring_theirs():
    story = given(agent()).when(model_calls("look"), message("m", ["And this:", PDF]), returns("look", [IMAGE]))
    assert [(each.role, len(each.attachments)) for each in story.prompt.messages[2:]] == [("tool", 1), ("user", 1)]


@pytest.mark.parametrize("result", [IMAGE["url"], {"shots": [IMAGE["url"]]}])
def test_a_result_that_was_a_bare_data_url_is_attached(result):
    assert urls(given(agent()).when(model_calls("look"), returns("look", result)).prompt) == [IMAGE["url"]]


def test_the_text_of_a_result_attaches_nothing_and_a_file_that_no_model_takes_is_named():
    sheet = stored(File.from_bytes(b"PK\3\4\xff", "books.zip"))
    story = given(agent()).when(model_calls("look"), returns("look", {"log": f"saw {IMAGE['url']}", "made": sheet}))
    assert urls(story.prompt) == []
    assert "You cannot be shown a file of the type application/zip." in story.prompt.messages[-1].text


@pytest.mark.parametrize("attachment", [IMAGE, PDF])
def test_a_model_without_vision_is_refused_it_or_passed_over(attachment):
    blind = {"abilities": ["tools"]}
    story = given(agent(), input={"it": attachment}, models=models(default=blind))
    assert (story.view.error.code, "lacks vision" in story.view.error.message) == ("model_unable", True)
    story = given(agent(), models=models(default=blind | {"fallback": ["seeing"]}, seeing={}))
    assert story.when(model_calls("look"), returns("look", attachment)).prompt.model == "seeing"


def test_a_run_that_began_before_there_were_attachments_keeps_its_prompts_and_needs_no_vision(monkeypatch):
    monkeypatch.setattr("tests.core.story.pinned", lambda it: pinned(it).model_copy(update={"attaches": False}))
    input, result = {"scan": SCAN.model_dump()}, [LINKED, IMAGE]
    story = given(agent(), input=input, models=models(default={"abilities": ["tools"], "fallback": ["eye"]}, eye={}))
    first, _, told = story.when(model_calls("look"), returns("look", result)).prompt.messages
    assert (json.loads(first.text), json.loads(told.text), story.prompt.model) == (input, result, "default")
    story.when(model_calls("look"), message("m", [PDF]), returns("look"))
    assert (urls(story.prompt), story.prompt.model) == ([PDF["url"]], "eye")


def test_the_estimate_goes_by_pages_and_not_by_bytes():
    def tokens(input):
        return given(agent(tools=[]), input=input).all("model.requested")[0].tokens

    assert 1600 < tokens([stored(picture(side=300))]) < 1700
    assert 4800 < tokens([PDF]) < 4900
    story = given(agent(), input=[stored(RECEIPT, pages=500)], models=models(default={"context_window": 200_000}))
    assert story.view.error.code == "model_context_length"


def test_a_result_that_is_cut_to_fit_says_which_attachments_it_lost():
    result = given(agent()).when(model_calls("look"), returns("look", [PDF])).prompt.messages[-1]
    assert clip(result, 20_000) == result
    assert (clip(result, 2000).attachments, "so are not shown: [Attached" in clip(result, 2000).text) == ((), True)


def request(provider, *messages):
    settings = ModelSettings(provider=provider, model="m")
    prompt = Prompt(model="m", settings=settings, system="", messages=messages, tools=())
    prompt = with_contents(prompt, {})
    return load_provider(provider).request(prompt)


def test_a_pdf_at_a_url_goes_by_it_where_that_is_possible():
    said = prompts.opening({"type": "file", "url": (url := "https://example.com/a.pdf")}, ())
    assert request("openai", said)["input"][0]["content"][1] == {"type": "input_file", "file_url": url}
    assert request("anthropic", said)["messages"][0]["content"][1]["source"] == {"type": "url", "url": url}
    with pytest.raises(ModelError, match="takes no file by its URL"):
        request("openai-compatible", said)


def test_chat_completions_gets_the_images_of_results_after_the_last_result():
    calls = AssistantMessage(tool_calls=tuple(ToolCall(id=id, name="look", arguments={}) for id in "ab"))
    shown = ToolMessage(
        call_id="a", text="Here.", attachments=prompts.opening({"a": SCAN.model_dump()}, ()).attachments
    )
    messages = request(
        "openai-compatible", prompts.opening("Go", ()), calls, shown, ToolMessage(call_id="b", text="No.")
    )
    assert [each["role"] for each in messages["messages"]] == ["user", "assistant", "tool", "tool", "user"]
    assert messages["messages"][-1]["content"][1] == {"type": "image_url", "image_url": {"url": SCAN.url}}


def test_a_file_of_text_is_text_and_any_other_is_refused():
    def sent(data, name):
        return request("anthropic", prompts.opening([File.from_bytes(data, name).model_dump()], ()))

    assert "a;b\n1;é" in sent("\ufeffa;b\n1;é".encode(), "t.csv")["messages"][0]["content"][0]["text"]
    for data, name, why in ((b"a;\xe9", "t.csv", "not in UTF-8"), (b"PK\3\4", "t.zip", "is application/zip")):
        with pytest.raises(Refused, match=why):
            sent(data, name)


def test_a_provider_that_does_not_say_that_it_takes_attachments_is_given_none(monkeypatch):
    monkeypatch.setattr("roundel_models.attachments.load_provider", lambda name: object)
    with pytest.raises(Refused, match="The provider shouting takes no attachments"):
        request("shouting", prompts.opening([RECEIPT.model_dump()], ()))


def test_a_data_url_is_read_as_people_write_it():
    jpeg = picture(format="JPEG").read_bytes()
    plain = b64encode(jpeg).decode()
    wrapped = "\r\n".join(plain[at : at + 76] for at in range(0, len(plain), 76))
    for header, data in (
        ("image/png", wrapped),
        ("IMAGE/JPG;name=a.jpg", plain.replace("+", "-").replace("/", "_").rstrip("=")),
        ("", plain.replace("+", "%2B")),
    ):
        assert AttachmentContent.from_url(f"data:{header};base64,{data}") == ("image/jpeg", jpeg)
    assert AttachmentContent.from_url("data:text/plain,a%20b") == ("text/plain", b"a b")
    for url in ("data:image/png;base64,", "data:image/png;base64,a$c=", "data:image/png"):
        with pytest.raises(BadAttachment):
            AttachmentContent.from_url(url)


def test_no_argument_makes_a_file_read_a_path(tmp_path):
    (path := tmp_path / "a.txt").write_text("private")
    for given_ in (str(path), {"path": str(path)}, {"type": "file", "url": f"file://{path}"}):
        with pytest.raises(ValueError, match="url"):
            File.model_validate(given_)
    assert File.model_validate(IMAGE["url"]).type == "image"
