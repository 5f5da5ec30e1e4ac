from collections import Counter
from pathlib import Path

from pydantic import BaseModel

from roundel import ToolContext, ToolError, tool


class Sizes(BaseModel):
    files: int
    lines_by_kind: dict[str, int]
    longest: dict[str, int]


@tool(effect="read")
def measure(files: list[str], ctx: ToolContext) -> Sizes:
    """Count the lines of those files that are text."""
    lines: Counter[str] = Counter()
    kinds: Counter[str] = Counter()
    for name in files:
        try:
            file = ctx.path(name)
            content = file.read_bytes() if file.is_file() and file.stat().st_size < 5_000_000 else b""
        except (OSError, ToolError):
            continue
        if content and b"\0" not in content:
            lines[name] = len(content.splitlines())
            kinds[file.suffix or file.name] += lines[name]
    return Sizes(files=len(lines), lines_by_kind=dict(kinds.most_common(5)), longest=dict(lines.most_common(5)))


@tool(effect="read")
def draft_report(folder: str, sizes: Sizes, markers: str) -> str:
    """Put the findings together as Markdown."""
    sections = {
        "Lines by kind": [f"{kind}: {count}" for kind, count in sizes.lines_by_kind.items()],
        "Longest files": [f"{name}: {count}" for name, count in sizes.longest.items()],
        "Notes left in comments": markers.splitlines(),
    }
    parts = [f"# Survey of {folder}\n\nText files: {sizes.files}"]
    for title, items in sections.items():
        parts.append("\n".join([f"## {title}\n", *(f"- {item}" for item in items or ["None"])]))
    return "\n\n".join(parts) + "\n"


@tool(effect="write")
def save_report(path: str, report: str) -> str:
    """Save the report, outside the folder that was surveyed."""
    Path(path).write_text(report, encoding="utf-8")
    return f"Saved {path}"
