"""`remote_agent`, in a running Roundel: against the A2A SDK's own server, and against another Roundel."""

import asyncio
import re
import threading

import pytest
import uvicorn
from a2a import types as a2a
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from google.protobuf.json_format import ParseDict
from starlette.applications import Starlette
from starlette.responses import Response

from roundel_stack.ports import free_port
from tests.protocols.shop import decide, done, unique
from tests.support.deployment import call, team
from tests.support.waiting import until

pytestmark = pytest.mark.long
TOOLS = """
from roundel.a2a import remote_agent

travel = remote_agent("travel", "{travel}/rpc", "Books trips.", secret="PARTNER_KEY")
rest = remote_agent("rest", "{travel}/rest", "Books trips.")
hasty = remote_agent("hasty", "{travel}/rpc", "Books trips.", timeout_seconds=1)
astray = remote_agent("astray", "{travel}/astray", "Is elsewhere.", secret="PARTNER_KEY")
broken = remote_agent("broken", "{travel}/broken", "Fails as it answers.")
away = remote_agent("away", "{away}", "Is not there.")
shop = remote_agent("shop", "{shop}/a2a/support", "Handles refunds.", secret="PARTNER_KEY")
"""


class Travel(AgentExecutor):
    def __init__(self):
        self.messages, self.cancelled = [], []

    async def execute(self, context, queue):
        self.messages.append((context.message.message_id, context.call_context.state["headers"].get("authorization")))
        said, task = context.get_user_input(), TaskUpdater(queue, context.task_id, context.context_id)
        if said == "greet":
            return await queue.enqueue_event(
                a2a.Message(message_id="1", role=a2a.Role.ROLE_AGENT, parts=[a2a.Part(text="Hi.")])
            )
        if not context.current_task:
            status = a2a.TaskStatus(state=a2a.TaskState.TASK_STATE_SUBMITTED)
            await queue.enqueue_event(a2a.Task(id=context.task_id, context_id=context.context_id, status=status))
        await task.start_work()
        if said == "book":
            return await task.requires_input(task.new_agent_message([a2a.Part(text="Where to?")]))
        if said == "fail":
            return await task.failed(task.new_agent_message([a2a.Part(text="No seats.")]))
        await asyncio.sleep(600 if said == "dawdle" else 0.2)
        await task.add_artifact([ParseDict({"data": {"to": said, "cents": 900}}, a2a.Part())])
        return await task.complete()

    async def cancel(self, context, queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()


@pytest.fixture(scope="module")
def travel():
    agent, port = Travel(), free_port()
    agent.url = f"http://127.0.0.1:{port}"

    def card(url, binding="JSONRPC"):
        interface = a2a.AgentInterface(url=url, protocol_binding=binding, protocol_version="1.0")
        return a2a.AgentCard(name="travel", supported_interfaces=[interface], capabilities=a2a.AgentCapabilities())

    cards = {name: card(f"{agent.url}/{name}") for name in ("rpc", "broken")}
    cards |= {"rest": card(f"{agent.url}/rest", "HTTP+JSON"), "astray": card(f"http://localhost:{port}/rpc")}
    handler = DefaultRequestHandler(agent, InMemoryTaskStore(), cards["rpc"])
    routes = [
        it
        for name in cards
        for it in create_agent_card_routes(cards[name], card_url=f"/{name}/.well-known/agent-card.json")
    ]
    app = Starlette(routes=[*routes, *create_jsonrpc_routes(handler, "/rpc")])
    app.add_route("/broken", lambda request: Response(status_code=502), ["POST"])
    app.routes.extend(create_rest_routes(handler, path_prefix="/rest"))
    server = uvicorn.Server(uvicorn.Config(app, port=port, log_level="critical"))
    threading.Thread(target=server.run, daemon=True).start()
    until(lambda: server.started)
    yield agent
    server.should_exit = True


@pytest.fixture(scope="module")
def caller(deploy_for_module, roundel, key, travel):
    tools = TOOLS.format(travel=travel.url, away=f"http://127.0.0.1:{free_port()}", shop=roundel.url)
    configuration = {"secrets": ["PARTNER_KEY"], "permissions": {"tools": {"*": "allow", "shop": "ask"}}}
    return deploy_for_module(
        "dev", configuration=configuration, files={"tools/partners.py": tools}, environment={"PARTNER_KEY": key}
    )


def ask(caller, tool, message, **more):
    return caller.run(team(call(tool, message=message, **more)))


def test_a_task_gives_its_artifact_under_the_calls_key(caller, travel, key):
    run = ask(caller, "travel", "Oslo")
    assert repr(sorted(run.output.items())) == "[('cents', 900), ('to', 'Oslo')]"
    assert travel.messages[-1] == (caller.events(run, "tool.completed")[0]["data"]["effect"], f"Bearer {key}")
    assert (ask(caller, "travel", "greet").output, ask(caller, "rest", "Rome").output["to"]) == ("Hi.", "Rome")


def test_a_question_is_no_result_and_can_be_answered(caller):
    asked = ask(caller, "travel", "book").error.message
    assert "travel asks: Where to?" in asked
    assert ask(caller, "travel", "Lima", task=re.search("task='(.+)'", asked)[1]).output["to"] == "Lima"


def test_what_certainly_failed_says_why(caller, travel):
    assert ask(caller, "travel", "fail").error.message == "travel failed. No seats."
    before = len(travel.messages)
    assert "did not take the message" in ask(caller, "travel", "Lima", task="nothing").error.message
    assert "was sent nothing" in ask(caller, "away", "Oslo").error.message
    assert "no interface at that scheme, host and port" in ask(caller, "astray", "Oslo").error.message
    assert len(travel.messages) == before


def test_what_may_have_happened_is_put_to_a_person(caller, travel):
    for tool in ("broken", "hasty"):
        assert [review.kind for review in ask(caller, tool, "dawdle").reviews] == ["unknown_outcome"]
    until(lambda: travel.cancelled)


def test_each_roundel_asks_its_own_people(caller, roundel):
    run = ask(caller, "shop", f"refund {(order := unique())}")
    decide(caller, order)
    decide(roundel, order)
    assert (caller.ended(run).output, len(done(roundel, order))) == (f"Done: refunded 500 for {order}", 1)
