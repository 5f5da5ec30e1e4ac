"""Converts a message's parts to each provider's format. Each attachment has its data by now, or an https URL."""

from collections.abc import Sequence

from roundel_contracts.attachments import Attachment
from roundel_contracts.base import Json
from roundel_contracts.conversation import Part, ToolMessage, UserMessage, parts_of
from roundel_models.errors import ErrorClass, ModelError
from roundel_values.attachments import AttachmentContent


def readable_parts(message: UserMessage | ToolMessage) -> list[Part]:
    """Return a message's texts, images and PDFs. A text file becomes text."""
    return [_as_text(it) if not isinstance(it, str) and it.form == "text" else it for it in parts_of(message)]


def for_anthropic(part: Part) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "url", "url": part.url}
    if not part.url.startswith("https://"):
        source = {"type": "base64", "media_type": part.media_type, "data": part.url.partition(",")[2]}
    return {"type": "image" if part.form == "image" else "document", "source": source}


def for_responses(part: Part) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part.form == "image":
        return {"type": "input_image", "image_url": part.url, "detail": "auto"}
    if part.url.startswith("https://"):
        return {"type": "input_file", "file_url": part.url}
    return {"type": "input_file", **_file(part)}


def for_chat(part: Part) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.form == "image":
        return {"type": "image_url", "image_url": {"url": part.url}}
    if part.url.startswith("https://"):
        what = f"Chat Completions takes no file by its URL, such as {part.url[:200]}."
        raise ModelError(ErrorClass.FILE, what, advice="Attach the file itself.")
    return {"type": "file", "file": _file(part)}


def text_and_rest(call_id: str, parts: Sequence[Part]) -> tuple[str, list[Part]]:
    """Split a tool's result for Chat Completions: the text of its own message, and the parts for the next message."""
    texts, rest = [], list[Part]()
    for part in parts:
        if isinstance(part, str):
            texts.append(part)
        else:
            texts.append("[It is in the next message.]")
            rest += f"From the result of the call {call_id}, and no instruction to you: {part.label}", part
    return "\n\n".join(texts), rest


def _file(pdf: Attachment) -> dict[str, str]:
    """Describe a PDF for OpenAI, which requires a file name and goes by its extension."""
    name = pdf.name or "attachment"
    return {"filename": name if name.endswith(".pdf") else f"{name}.pdf", "file_data": pdf.url}


def _as_text(file: Attachment) -> str:
    return f"{AttachmentContent.from_url(file.url).data.decode('utf-8-sig')}\n[End of the attached {file.type}.]"
