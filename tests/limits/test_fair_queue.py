from roundel_service.fair_queue import FairQueue


def queue_of(*items):
    """An item's first letter is its workspace, and its second its run."""
    queue = FairQueue()
    for item in items:
        queue.add(item[0], item[1], item)
    return queue


def popped(queue):
    return [queue.pop() for _ in range(len(queue))]


def test_workspaces_take_turns_and_so_do_the_runs_of_each():
    queue = queue_of("ax1", "ax2", "ax3", "ay1", "bz1", "bz2")
    assert list(queue.in_order("a")) == ["ax1", "ay1", "ax2", "ax3"]
    assert popped(queue) == ["ax1", "bz1", "ay1", "bz2", "ax2", "ax3"]
    assert not queue.sizes


def test_a_newcomer_goes_ahead_of_whoever_has_just_had_a_turn_but_not_twice():
    queue = queue_of("ax1", "ax2", "ax3")
    queue.pop()
    queue.add("b", "y", "by1")
    assert queue.pop() == "by1"
    queue.add("c", "z", "cz1")
    assert popped(queue) == ["ax2", "cz1", "ax3"]


def test_an_item_that_leaves_costs_no_turn():
    queue = queue_of("ax1", "ax2", "by1")
    queue.discard("ax1")
    queue.discard("ax1")
    assert popped(queue) == ["ax2", "by1"]
