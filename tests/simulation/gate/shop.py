"""The tools of the simulated project: what each does to the world, and how it validates its arguments."""

ACTION = "bank.send"
"""A plugin's, so a member or a plan calls it, and no agent."""
EFFECTS = {"draft": "read", "pay": "write", "wire": "write", "upsert": "idempotent", "note": "write", ACTION: "write"}
WRITES = tuple(name for name, effect in EFFECTS.items() if effect != "read")
MEANT_TO_REPEAT = ("note",)
"""The tools that declare `repeat_writes`."""

USUAL_CENTS = 5
PARAMETERS = {
    "type": "object",
    "properties": {"who": {"type": "string"}, "cents": {"type": "integer", "default": USUAL_CENTS}},
    "required": ["who"],
    "additionalProperties": False,
}


def validated(arguments):
    """What a tool is given, or None if it refuses the arguments. It lower-cases `who`, and reads "5" as 5."""
    if not isinstance(arguments, dict) or not isinstance(arguments.get("who"), str):
        return None
    cents = arguments.get("cents", USUAL_CENTS)
    if arguments.keys() - {"who", "cents"} or not isinstance(cents, int | float | str):
        return None
    return {"who": arguments["who"].lower(), "cents": int(cents)}


def is_plain(arguments):
    """Whether validation only fills in defaults, so that the tool's schema is enough to say which call this is."""
    valid = validated(arguments)
    return valid is not None and arguments.items() <= valid.items()


def spelt(chance, who):
    """Arguments that pay the usual amount to `who`, in one of the spellings that validate to the same."""
    if chance.random() < 0.7:
        return {"who": who}
    others = [{"who": who, "cents": cents} for cents in (USUAL_CENTS, str(USUAL_CENTS), float(USUAL_CENTS))]
    return chance.choice([*others, {"who": who if "$" in who else who.upper()}])
