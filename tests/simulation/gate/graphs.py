"""Random workflow graphs, with branches, joins, conditions and at most one loop."""

START = "start"


def random_graph(author, scope):
    chance, nodes, edges = author.chance, {START: {"id": START, "type": "trigger"}}, []
    leading, references = {START: set()}, {START: []}
    for _ in range(chance.randint(2, 5)):
        recent = [*nodes, *list(nodes)[-1:] * 2]
        sources = list(dict.fromkeys(chance.choices(recent, k=2 if author.odds(0.35) else 1)))
        before = set(sources).union(*(leading[each] for each in sources))
        reviews = [id for id in nodes if id in before and nodes[id]["type"] == "review"]
        if author.odds(0.12):
            when = _success_of(author, reviews) if reviews and author.odds(0.5) else author.condition()
            node, paths = {"id": author.name("c"), "type": "condition", "when": when}, []
        else:
            seen = [each for id in nodes if id in before for each in references[id]]
            node, paths = _node(author, scope.seeing(*seen))
        id = node["id"]
        edges += [{"from": each, "to": id, **_when(author, nodes[each])} for each in sources]
        nodes[id], leading[id], references[id] = node, before, [f"steps.{id}.output{path}" for path in paths]
    if author.odds(0.3):
        edges += _loop(author, nodes, edges, leading)
    if author.odds(0.2):
        edges.append({"from": list(nodes)[-1], "to": "end"})
        nodes["end"] = {"id": "end", "type": "output"}
    return {"nodes": list(nodes.values()), "edges": edges, "max_nodes": 12}


def _node(author, scope):
    member, paths = author.member(scope, author.chance.choice([None, None, None, "review", "draft", "write"]))
    type = next((kind for kind in ("agent", "tool", "plugin", "review") if kind in member), "team")
    if type == "review" and author.odds(0.4):
        member["on_error"] = "continue"
    return {**member, "type": type}, paths


def _success_of(author, ids):
    return {f"steps.{author.chance.choice(ids)}.success": author.odds(0.4)}


def _when(author, source):
    if source["type"] == "condition":
        return {"when": author.odds(0.6)}
    if "on_error" in source and author.odds(0.7):
        return {"when": _success_of(author, [source["id"]]) if author.odds(0.15) else author.odds(0.5)}
    return {"when": author.condition()} if author.odds(0.08) else {}


def _loop(author, nodes, edges, leading):
    """An edge back, if the loop that it closes is entered at its first node alone."""
    last = author.chance.choice(list(nodes)[1:])
    first = author.chance.choice([id for id in nodes if id in leading[last] - {START}] or [last])
    inside = {id for id in leading[last] | {last} if first in leading[id]}
    if any(edge["to"] in inside and edge["from"] not in inside | {first} for edge in edges):
        return []
    on_failure = "on_error" in nodes[last] and author.odds(0.7)
    return [{"from": last, "to": first, "when": False if on_failure else "It needs another round."}]
