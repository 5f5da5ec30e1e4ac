from collections import Counter, defaultdict

from roundel.plugin import Host, Skip


def figures(last: int, host: Host) -> dict:
    targets = defaultdict(lambda: {"runs": 0, "cost_usd": 0.0, "failures": Counter()})
    for run in host.runs(limit=last):
        target = targets[run["target"]]
        target["runs"] += 1
        target["cost_usd"] += run["usage"]["cost_usd"] or 0
        if run["status"] == "failed":
            target["failures"][run["error"]["code"] if run["error"] else "unknown"] += 1
    return targets


def explain(last: int, host: Host) -> str:
    failing = {name: each for name, each in figures(last, host).items() if each["failures"]}
    if not failing:
        raise Skip(f"None of the last {last} runs failed.")
    return host.run_skill("explain-failures", {"figures": failing}).result()
