"""Converts between what a tool sees (files' bytes, real values) and what the log holds (references, placeholders)."""

from collections.abc import Sequence
from functools import partial

from pydantic_core import to_json

from roundel_contracts.problems import Refused
from roundel_contracts.tool_calls import Answer, CallTool, Errored, Returned
from roundel_service.runtime import Runtime
from roundel_service.tasks import retry_while_unavailable
from roundel_tools.pipeline.invocation import ToolInvocation
from roundel_tools.pipeline.results import excerpt_for
from roundel_values.attachments import SCHEME, AttachmentContent, BadAttachment, bare_urls_in, references_as_urls
from roundel_values.json_values import as_text, shorten
from roundel_values.redaction import placeholders_in


def names_attachments(call: CallTool) -> bool:
    return SCHEME.encode() in to_json(call.arguments)


async def load_arguments(runtime: Runtime, invocation: ToolInvocation) -> None:
    """Give the invocation the `data:` URL for each reference in its arguments that stands as a URL does."""
    call, references = invocation.call, references_as_urls(invocation.call.arguments)
    whole = bare_urls_in(call.arguments)
    if not references or (invocation.tool.spec.in_run if invocation.tool else not call.in_code):
        return
    try:
        most = runtime.settings.max_result_bytes
        contents = await retry_while_unavailable(partial(runtime.attachments.read, call.workspace, references, most))
    except BadAttachment as error:
        invocation.bad_reference = f"The call cannot be made: {error} (ROUNDEL_MAX_RESULT_BYTES)."
        return
    for each in references:
        if each.sha256 in contents:
            invocation.data_urls[each.url] = AttachmentContent(each.media_type, contents[each.sha256]).url
        elif each.url in whole:
            invocation.bad_reference = f"This workspace has no {each.url}. Give the url exactly as it was shown."
            return


async def store_result(runtime: Runtime, invocation: ToolInvocation, answer: Answer) -> Answer:
    """Store each file that the tool returned, and return the answer with references to them."""
    if not isinstance(answer, Returned):
        return answer
    written = to_json(answer.result)
    if b'"data:' not in written and b";base64," not in written:
        return answer
    call, scrubber = invocation.call, runtime.scrubber()
    try:
        result = await retry_while_unavailable(
            partial(runtime.attachments.store, call.workspace, call.run, answer.result, scrubber)
        )
    except BadAttachment as error:
        invocation.stages.pop()
        return invocation.fail("format", "bad_result", f"The call ran, but its result cannot be kept: {error}.")
    if result is answer.result:
        return answer
    return answer.model_copy(update={"result": result, "excerpt": excerpt_for(result, as_text(result))})


async def load_values(runtime: Runtime, invocation: ToolInvocation, parameters: Sequence[str]) -> None:
    """Give the invocation the redacted values for those of its parameters that the tool reveals."""
    if wanted := placeholders_in(invocation.call.arguments, parameters):
        invocation.revealed = await retry_while_unavailable(
            partial(runtime.redactor.values, invocation.call.workspace, wanted)
        )
        if missing := wanted - invocation.revealed.keys():
            invocation.bad_reference = f"This workspace has no {min(missing)}. Give it exactly as it was shown."


async def redact_answer(runtime: Runtime, invocation: ToolInvocation, answer: Answer) -> Answer:
    """Replace listed values in an answer. Excerpts are cut again afterwards, since half of a value would be missed."""
    if not (runtime.configuration.redact or invocation.revealed):
        return answer
    call = invocation.call
    try:
        hidden = await retry_while_unavailable(
            partial(runtime.redactor.redact, call.workspace, call.run, answer, invocation.revealed)
        )
    except Refused as refused:
        invocation.stages.pop()
        return invocation.fail("format", "bad_result", f"The call ran, but its result cannot be kept. {refused}")
    if isinstance(hidden, Returned) and hidden.excerpt:
        return hidden.model_copy(update={"excerpt": excerpt_for(hidden.result, as_text(hidden.result))})
    if isinstance(hidden, Errored):
        said = {"error": shorten(hidden.error.message, 200)}
        return hidden.model_copy(
            update={"stages": tuple({**it, **said} if "error" in it else it for it in hidden.stages)}
        )
    return hidden
