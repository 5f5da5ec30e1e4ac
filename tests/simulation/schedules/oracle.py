"""Accounts for every tick of a line that ticks each `period`. It imports nothing of the product."""

from collections import defaultdict
from datetime import timedelta

FIRED = ["ticked", "started", "fired"]
FATES = (FIRED, ["ticked", "failed"], ["skipped"], ["missed"])


def violations(history, *, first, period, overlap, calm_from, until):
    """Check a history. From `calm_from` nothing goes wrong and runs end at once, so each tick must fire."""
    period, fates, open, started = timedelta(seconds=period), defaultdict(list), set(), {}
    for each in history:
        match kind := each.type.partition(".")[2]:
            case "ended":
                open.remove(each.run)
            case "missed":
                for nth in range(each.count):
                    fates[each.tick + nth * period].append(kind)
            case "started" | "ticked" | "fired" | "failed" | "skipped":
                fates[each.tick].append(kind)
        if kind == "started":
            if open and overlap != "allow":
                yield f"{each.tick:%X} started while a run was open"
            open.add(each.run)
            started[each.run] = each.tick
        if kind == "ticked" and each.at < each.tick:
            yield f"{each.tick:%X} was taken early"
        if kind == "fired" and started.get(each.run) != each.tick:
            yield f"{each.tick:%X} names a run that is not its own"
        if kind == "skipped" and (overlap == "allow" or each.open_run not in started):
            yield f"{each.tick:%X} was skipped for no cause"
    for tick in (first + nth * period for nth in range((until - first) // period + 1)):
        if (fate := fates.pop(tick, [])) not in ([FIRED] if tick >= calm_from else FATES):
            yield f"{tick:%X} was {', '.join(fate) or 'forgotten'}"
    yield from (f"{tick:%X} is no tick" for tick in fates)
