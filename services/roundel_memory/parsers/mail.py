"""E-mail: one message (.eml, or Outlook's .msg), a mailbox, or a web page that was saved as one file (.mht)."""

import email
import email.policy
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from email.errors import InvalidBase64LengthDefect
from email.message import EmailMessage
from typing import cast

from roundel_memory.parsers.chunks import Block, Chunk, ParsedFile, UnparsableFile, left_out_note, one_line, pack
from roundel_memory.parsers.html import HtmlPage, read_html
from roundel_memory.parsers.text import normalise_text, paragraphs
from roundel_project.text import NotText, decode_with_note

ReadFile = Callable[[str, bytes], ParsedFile]

_SHOWN = ("Subject", "From", "To", "Cc", "Date")
_ENVELOPE = re.compile(rb"(?:\A|(?<=\n\n)|(?<=\n\r\n))From [^\n]*\n(?=[\w-]+:)")
_APPLE_MAIL = re.compile(rb"(\d{1,12}) *\r?\n")
"""An .emlx file begins with the length of its message."""
_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
_SOFT_BREAK = re.compile(r"(?<!^--) \n(?!\n)", re.MULTILINE)


def read_mail(content: bytes, read_file: ReadFile) -> ParsedFile:
    """Parse a message or a mailbox. `read_file` parses an attachment."""
    if apple := _APPLE_MAIL.match(content):
        content = content[apple.end() : apple.end() + int(apple[1])]
    messages = [each for each in _ENVELOPE.split(content) if each.strip()]
    if len(messages) == 1:
        return _message(_parsed(messages[0]), read_file)
    chunks: list[Chunk] = []
    notes = []
    for number, message in enumerate(messages, 1):
        try:
            found = _message(_parsed(message), read_file)
        except UnparsableFile as error:
            found = ParsedFile("", (), left_out_note([f"message {number} ({error})"]))
        chunks += _under(f"{found.title} (message {number})".strip(), found)
        notes.append(found.note)
    return ParsedFile("", tuple(chunks), _joined(notes))


def read_outlook(content: bytes, read_file: ReadFile) -> ParsedFile:
    from oxmsg import Message

    message = EmailMessage(email.policy.default)
    try:
        saved = Message.load(content)
        to = ", ".join(f"{each.name} <{each.email_address}>" for each in saved.recipients)
        shown = {"Subject": saved.subject, "From": saved.sender, "To": to, "Date": saved.sent_date}
        message.set_content(saved.html_body or saved.body or "", "html" if saved.html_body else "plain")
        for each in saved.attachments:
            name = one_line(each.file_name or "without a name")
            message.add_attachment(each.file_bytes or b"", "application", "octet-stream", filename=name)
    except Exception as error:  # A damaged container fails in as many ways as it has parts.
        raise UnparsableFile(f"It is corrupt ({error}). Save it again from Outlook.") from None
    return _message(message, read_file, {name: str(value) for name, value in shown.items() if value})


def _parsed(content: bytes) -> EmailMessage:
    try:
        return email.message_from_bytes(content, policy=email.policy.default)
    except (LookupError, ValueError, RecursionError):
        raise UnparsableFile("It is corrupt: its headers cannot be read. Save it again.") from None


def _headers(message: EmailMessage, notes: list[str]) -> dict[str, str]:
    """Decode the shown headers as plain text, since the parser of addresses drops or fails on malformed ones."""
    raw, shown = {name.title(): str(value) for name, value in message.raw_items()}, {}
    for name in filter(raw.get, _SHOWN):
        with suppress(NotText):
            text, note = decode_with_note(raw[name].encode(errors="surrogateescape"))
            notes.append(note and f"{name}: {note}")
            shown[name] = str(email.policy.default.header_fetch_parse("Subject", text))
    return shown


def _message(message: EmailMessage, read_file: ReadFile, shown: dict[str, str] | None = None) -> ParsedFile:
    if message.get_content_type() in _ENCRYPTED:
        raise UnparsableFile("It is encrypted, or sealed in its signature. Save a copy in the clear.")
    notes: list[str] = []
    shown = _headers(message, notes) if shown is None else shown
    blocks = [Block("\n".join(f"{name}: {value}" for name, value in shown.items()))]
    attached: list[Chunk] = []
    missing: list[str] = []
    for part in _parts(message):
        kind, name = part.get_content_type(), one_line(part.get_filename() or "")
        if kind == "text/html" and not name:
            if (text := _declared_text(part)) is None:
                found = read_html(_bytes(part))
                blocks += (Block(chunk.text) for chunk in found.chunks)
                notes.append(found.note)
            else:
                page = HtmlPage(text)
                blocks += page.blocks
                missing += page.missing
        elif kind == "text/plain" and not name:
            blocks += paragraphs(_plain_text(part, notes))
        elif kind.startswith("image/"):
            missing.append(f"the picture {name}" if name else "pictures")
        elif not kind.endswith("-signature") and (name or kind != "text/css"):
            name = name or ("forwarded.eml" if kind == "message/rfc822" else kind.replace("/", "."))
            try:
                found = read_file(name, _attached(part))
            except UnparsableFile as error:
                missing.append(f"the attachment {name} ({error})")
            else:
                attached += _under(name, found)
                notes.append(found.note and f"{name}: {found.note}")
    chunks = (*pack(blocks, between="\n"), *attached)
    return ParsedFile(one_line(shown.get("Subject", "")), chunks, _joined([left_out_note(missing), *notes]))


def _parts(message: EmailMessage) -> Iterator[EmailMessage]:
    """Yield a message's leaf parts. Among alternatives, HTML is preferred, since it has the tables."""
    if message.get_content_maintype() != "multipart":
        yield message
        return
    if not message.is_multipart():
        raise UnparsableFile("It is corrupt: its parts cannot be told apart. Save it again.")
    parts = cast(list[EmailMessage], list(message.iter_parts()))
    if message.get_content_subtype() == "alternative":
        parts = [part for part in parts if part.get_body(("html",))][-1:] or parts[:1]
    for part in parts:
        yield from _parts(part)


def _bytes(part: EmailMessage) -> bytes:
    if part.is_multipart():  # A message within the message.
        return b"".join(each.as_bytes() for each in cast(list[EmailMessage], part.get_payload()))
    content = cast(bytes, part.get_payload(decode=True))
    if any(isinstance(defect, InvalidBase64LengthDefect) for defect in part.defects):  # It then gives the base64.
        raise UnparsableFile("It is corrupt: its base64 was cut short. Save it again.")
    return content


def _attached(part: EmailMessage) -> bytes:
    """Return an attachment's bytes.

    Text whose charset only the message declares gets a byte order mark for its parser.
    """
    text = _declared_text(part) if part.get_content_maintype() == "text" else None
    return _bytes(part) if text is None or text.isascii() else text.removeprefix("\ufeff").encode("utf-8-sig")


def _declared_text(part: EmailMessage) -> str | None:
    """Decode a part in its declared charset. Return None if it declares none, or the wrong one."""
    with suppress(LookupError, ValueError):
        charset = part.get_content_charset("ascii")
        text = _bytes(part).decode("cp1252" if charset == "iso-8859-1" else charset)  # As mail programs do.
        return None if "\x1b$" in text else text  # ISO-2022 passes for ASCII.
    return None


def _plain_text(part: EmailMessage, notes: list[str]) -> str:
    if (text := _declared_text(part)) is None:
        try:
            text, note = decode_with_note(_bytes(part))
        except NotText:
            raise UnparsableFile("It is corrupt: its body is not text. Save it again.") from None
        notes.append(note)
    text = normalise_text(text)
    if str(part.get_param("format")).lower() == "flowed":
        return _SOFT_BREAK.sub("" if str(part.get_param("delsp")).lower() == "yes" else " ", text)
    return text


def _under(name: str, found: ParsedFile) -> Iterator[Chunk]:
    return (Chunk(chunk.text, f"{name}, {chunk.place}" if chunk.place else name) for chunk in found.chunks)


def _joined(notes: list[str]) -> str:
    return one_line(" ".join(dict.fromkeys(notes)), 2000)
