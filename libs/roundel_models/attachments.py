"""Gives a prompt the bytes of its attachments, which the log holds only references to."""

from collections.abc import Mapping
from functools import lru_cache

from roundel_contracts.attachments import Attachment
from roundel_contracts.conversation import Message, Prompt
from roundel_contracts.problems import Refused
from roundel_core.agent.routing import TOO_LONG
from roundel_models.configured_model import load_provider
from roundel_values.attachments import AttachmentContent, AttachmentRef, BadAttachment, is_data_url

MAX_PROMPT_BYTES = 48 * 1024 * 1024
"""The most bytes of attachments in one request. A conversation with more is compressed, as if it were too long."""


def has_attachments(prompt: Prompt) -> bool:
    return any(message.role != "assistant" and message.attachments for message in prompt.messages)


def references_in(prompt: Prompt) -> list[AttachmentRef]:
    urls = (each.url for message in prompt.messages if message.role != "assistant" for each in message.attachments)
    return list(filter(None, map(AttachmentRef.from_url, urls)))


def too_large(error: BadAttachment) -> Refused:
    return Refused(413, TOO_LONG, f"The prompt cannot be sent: {error}. Give the agent fewer or smaller files.")


def with_contents(prompt: Prompt, contents: Mapping[str, bytes]) -> Prompt:
    """Replace a prompt's references by `data:` URLs, from `contents`, which is keyed by hash. Raises `Refused`.

    This may import the provider, so call it in a thread.
    """
    if has_attachments(prompt) and _ignores_attachments(name := prompt.settings.provider):
        raise Refused(422, "model_unable", f"The provider {name} takes no attachments. Name another model.")

    def loaded(message: Message) -> Message:
        if message.role == "assistant" or not message.attachments:
            return message
        return message.model_copy(
            update={"attachments": tuple(_loaded(each, contents) for each in message.attachments)}
        )

    return prompt.model_copy(update={"messages": tuple(map(loaded, prompt.messages))})


@lru_cache(maxsize=64)
def _ignores_attachments(provider: str) -> bool:
    """True if a provider reads only the text of messages, so that its model would answer without the files."""
    try:
        return not getattr(load_provider(provider), "takes_attachments", False)
    except Exception:  # Whoever needs the provider itself reports that.
        return False


def _loaded(attachment: Attachment, contents: Mapping[str, bytes]) -> Attachment:
    if attachment.url.startswith("https://"):
        return attachment
    called = f"The attached {attachment.type}" + (f" {attachment.name!r}" if attachment.name else "")
    if is_data_url(attachment.url):
        try:
            content = AttachmentContent.from_url(attachment.url)
        except BadAttachment as error:
            raise Refused(422, "bad_attachment", f"{called} cannot be read, as {error}.") from None
    elif (reference := AttachmentRef.from_url(attachment.url)) and reference.sha256 in contents:
        content = AttachmentContent(reference.media_type, contents[reference.sha256])
    else:
        why = "Its url was miscopied, it was erased with its run, or it is damaged."
        raise Refused(409, "attachment_missing", f"{called} is not in this workspace: {attachment.url[:300]}. {why}")
    loaded = attachment.model_copy(update={"url": content.url})
    if loaded.form is None or (loaded.form == "text" and not _is_utf8(content.data)):
        what = f"{content.media_type}{', but not in UTF-8' if loaded.form else ''}"
        remedy = "Convert it, or have a tool read it and give the agent what that returns."
        detail = f"{called} is {what}. A model takes images, PDFs and text in UTF-8. {remedy}"
        raise Refused(422, "model_unable", detail)
    return loaded


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
