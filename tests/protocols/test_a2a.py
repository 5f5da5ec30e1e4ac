"""A2A, with the Python SDK's client."""

import asyncio

import httpx2
import pytest
from a2a import types as a2a
from a2a.client import A2ACardResolver, ClientConfig, create_client
from a2a.utils import errors
from google.protobuf.json_format import MessageToDict, ParseDict

from tests.protocols.shop import GATES, decide, done, review_about, runs_about, unique

pytestmark = pytest.mark.long


@pytest.fixture
async def http(key):
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=60) as http:
        yield http


@pytest.fixture
def connect(roundel, http):
    def connect(name="support", **config):
        return create_client(
            f"{roundel.url}/a2a/{name}", ClientConfig(httpx_client=http, **{"streaming": False} | config)
        )

    return connect


def request(*parts, **ids):
    parts = [a2a.Part(text=part) if isinstance(part, str) else part for part in parts]
    message = a2a.Message(role=a2a.Role.ROLE_USER, parts=parts, **{"message_id": unique("message")} | ids)
    return a2a.SendMessageRequest(message=message)


async def send(client, *parts, **ids):
    (reply,) = [each async for each in client.send_message(request(*parts, **ids))]
    return reply.task


def state(task):
    return a2a.TaskState.Name(task.status.state).removeprefix("TASK_STATE_")


def text(task):
    return (task.artifacts[0] if task.artifacts else task.status.message).parts[0].text


async def told(stream):
    """The states that a stream went through, and its artifact as a client puts it together."""
    states, said = [], ""
    async for event in stream:
        if event.HasField("artifact_update"):
            said = said * event.artifact_update.append + event.artifact_update.artifact.parts[0].text
        else:
            states.append(state(event.task if event.HasField("task") else event.status_update))
            said = text(event.task) if event.task.artifacts else said
    return states, said


async def test_the_card_says_where_and_how(roundel, http):
    card = await A2ACardResolver(http, f"{roundel.url}/a2a/support").get_agent_card()
    assert (card.description, card.supported_interfaces[0].url) == ("Handles refunds.", f"{roundel.url}/a2a/support")
    assert card.capabilities.streaming and card.security_schemes["key"].http_auth_security_scheme.scheme == "Bearer"
    path, proxied = "/a2a/support/.well-known/agent-card.json", {"Host": "shop.example", "X-Forwarded-Proto": "https"}
    assert '"https://shop.example/a2a/support"' in roundel.http.get(path, headers=proxied).text
    assert httpx2.get(roundel.url + path).status_code == 401


async def test_a_message_is_sent_once_and_a_context_is_a_conversation(roundel, connect, model):
    client, to = await connect(), unique()
    first, again = [await send(client, f"mail {to}", message_id=to) for _ in range(2)]
    assert (state(first), text(first), first, len(done(roundel, to))) == ("COMPLETED", f"Done: sent to {to}", again, 1)
    with pytest.raises(errors.InvalidParamsError, match="another body"):
        await send(client, "something else", message_id=to)
    picture = a2a.Part(raw=b"\x89PNG", media_type="image/png")
    await send(client, "Thanks", picture, context_id=first.context_id)
    seen = model.requests[-1].messages
    assert (seen[0].text, seen[-1].images) == (f"mail {to}", ["data:image/png;base64,iVBORw=="])
    assert await client.get_task(a2a.GetTaskRequest(id=first.id)) == first
    for other, id in (await connect("judge"), first.id), (client, "nothing"):
        with pytest.raises(errors.TaskNotFoundError):
            await other.get_task(a2a.GetTaskRequest(id=id))
    failed = await send(client, "fail")
    assert state(failed) == "FAILED" and "The model will not" in text(failed)


async def test_data_goes_in_and_out_and_no_number_is_rounded(connect):
    judged = await send(judge := await connect("judge"), ParseDict({"data": {"order": "7"}}, a2a.Part()))
    assert MessageToDict(judged.artifacts[0].parts[0].data) == {"cents": 7}
    with pytest.raises(errors.InvalidParamsError, match="'order' is a required property"):
        await send(judge, "{}")
    for exact in ('{"id":9007199254740993}', "[2.000000000000000075]", "[" * 40 + "]" * 40):
        assert text(await send(await connect("mirror"), exact)) == exact


async def test_a_stream_that_is_dropped_is_subscribed_to_again(roundel, connect):
    client, gate = await connect(streaming=True), unique()
    stream = client.send_message(request(f"slow {gate}"))
    task = (await anext(stream)).task
    assert (await anext(stream)).artifact_update.artifact.parts[0].text == "First half, "
    await stream.aclose()
    stream = client.subscribe(a2a.SubscribeToTaskRequest(id=task.id))
    assert state((await anext(stream)).task) == "WORKING"
    piece = (await anext(stream)).artifact_update
    assert (piece.append, piece.artifact.parts[0].text) == (False, "First half, ")
    GATES[gate].set()
    assert await told(stream) == (["COMPLETED"], "second half.")
    with pytest.raises(errors.UnsupportedOperationError):
        await anext(client.subscribe(a2a.SubscribeToTaskRequest(id=task.id)))
    assert len(runs_about(roundel, gate)) == 1


async def test_a_question_is_input_required_and_an_answer_counts_once(roundel, connect):
    client, streaming = await connect(), await connect(streaming=True)
    assert (await told(streaming.send_message(request("ask"))))[0][-1] == "INPUT_REQUIRED"
    task = await send(client, "ask")
    assert (state(task), text(task)) == ("INPUT_REQUIRED", "Which order?")
    with pytest.raises(errors.InvalidParamsError, match="open task"):
        await send(client, "hi", context_id=task.context_id)
    for _ in range(2):
        assert text(await send(client, "ask again", task_id=task.id, message_id="answer-1")) == "Sure?"
    states, said = await told(streaming.send_message(request("Quite.", task_id=task.id)))
    assert states[-1] == "COMPLETED" and said.endswith("Quite.")
    votes = [vote.principal for review in roundel.client.runs.get(task.id).reviews for vote in review.votes]
    assert votes == ["ada", "ada"]


async def test_no_message_approves_and_a_stream_waits_for_the_person(roundel, connect):
    client, order = await connect(), unique()
    task = await send(client, f"refund {order}", message_id=order)
    assert state(task) == "AUTH_REQUIRED" and review_about(roundel, order).id in text(task)
    for answer in "approve", ParseDict({"data": {"decision": "approve"}}, a2a.Part()):
        with pytest.raises(errors.UnsupportedOperationError, match="no message decides"):
            await send(client, answer, task_id=task.id)
    stream = (await connect(streaming=True)).send_message(request(f"refund {order}", message_id=order))
    while state((await anext(stream)).status_update) != "AUTH_REQUIRED":
        pass
    assert done(roundel, order) == []
    await asyncio.to_thread(decide, roundel, order)
    states, said = await told(stream)
    assert (states[-1], said) == ("COMPLETED", f"Done: refunded 500 for {order}")


async def test_a_task_is_cancelled_by_a_member(roundel, connect, http, key):
    client = await connect(polling=True)
    task = await send(client, f"refund {(order := unique())}")
    review, cancel = review_about(roundel, order), a2a.CancelTaskRequest(id=task.id)
    http.headers["Authorization"] = f"Bearer {roundel.key('viewer', 'vi')['key']}"
    with pytest.raises(errors.A2AError, match="403"):
        await client.cancel_task(cancel)
    http.headers["Authorization"] = f"Bearer {key}"
    assert [state(await client.cancel_task(cancel)) for _ in range(2)] == ["CANCELED"] * 2
    assert roundel.client.runs.get(task.id).reviews[0].model_dump(include={"id", "status"}) == {
        "id": review.id,
        "status": "withdrawn",
    }
    with pytest.raises(errors.TaskNotCancelableError):
        await client.cancel_task(a2a.CancelTaskRequest(id=(await send(await connect(), "hi")).id))
    with pytest.raises(errors.UnsupportedOperationError):
        await client.list_tasks(a2a.ListTasksRequest())
