"""A tool deals in the bytes of files, and the log in references to them. This turns each into the other."""

from functools import partial

from pydantic_core import to_json

from roundel_contracts.tool_calls import Answer, CallTool, Returned
from roundel_service.runtime import Runtime
from roundel_service.tasks import retry_while_unavailable
from roundel_tools.invocation import ToolInvocation
from roundel_tools.results import excerpt_for
from roundel_values.attachments import SCHEME, AttachmentContent, BadAttachment, bare_urls_in, references_as_urls
from roundel_values.json_values import as_text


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
    """The answer with a reference for each file that the tool returned."""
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
