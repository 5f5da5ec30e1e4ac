"""The code that runs inside a worker's child processes, where users' tools, workflows and strategies are imported."""
