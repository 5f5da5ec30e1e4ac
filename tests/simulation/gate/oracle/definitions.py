"""What the oracle reads off a definition, as its author wrote it."""

IN_ORDER = ("sequential", "nested_sequential", "prompt_cached_sequential", "refinement", "teaching", "steps")
ONE_OF = ("conditional", "multi_conditional", "adaptive")


def members_of(body):
    """A team's members, in the order in which the log numbers them."""
    single = [
        body.get("then"),
        body.get("else"),
        *(case["then"] for case in body.get("cases", ())),
        body.get("default"),
    ]
    nodes = [node for node in body.get("nodes", ()) if node["type"] not in ("trigger", "condition", "output")]
    found = [*body.get("members", ()), *single, *body.get("roles", {}).values(), *nodes, *body.get("steps", ())]
    return [each for each in found if each]


def body_of(member, documents):
    """The definition that a member names, or else the member itself."""
    name = member.get("agent") or member.get("team") or member.get("workflow")
    return documents.get(name, {}) if name else member


def strategy_of(body):
    return "graph" if "nodes" in body else "steps" if "steps" in body else body.get("strategy")


def is_waived(review, strategy):
    """Whether a review member's own `on_error` lets a team of this strategy write past it."""
    return review.get("on_error") == "continue" and strategy != "graph"


def holds_a_review(member, strategy, documents, *, surely):
    """Whether a review lies in a member, however deep. `surely` leaves out the waived, and those that a plan calls."""
    if "review" in member:
        return not (surely and is_waived(member, strategy))
    body = body_of(member, documents)
    inside = members_of(body) + ([] if surely else [{"workflow": name} for name in body.get("workflows", ())])
    return any(holds_a_review(each, strategy_of(body), documents, surely=surely) for each in inside)


def reached_from(ids, edges):
    """The given nodes, and all that the edges lead on to."""
    found = set(ids)
    while more := {edge["to"] for edge in edges if edge["from"] in found} - found:
        found |= more
    return found


def after(id, edges):
    return reached_from((edge["to"] for edge in edges if edge["from"] == id), edges)


def forward_edges(workflow):
    """The edges that close no loop. The generator lists each node after all that lead to it."""
    order = [node["id"] for node in workflow["nodes"]]
    return [edge for edge in workflow["edges"] if order.index(edge["from"]) < order.index(edge["to"])]
