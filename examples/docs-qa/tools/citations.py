from roundel import tool


@tool(effect="read")
def cite(passages: list[dict]) -> str:
    """Quote passages, each with its source."""
    quotes = [f"{each['text']}\n[{each['document']}, {each['place']}]" for each in passages]
    return "\n\n".join(quotes) or "The handbook does not say."
