"""The imports for writing a strategy of your own."""

from roundel_core.strategies.custom import Team, strategy
from roundel_core.strategies.tasks import Assignment, MemberRef, Result, Task

__all__ = ["Assignment", "MemberRef", "Result", "Task", "Team", "strategy"]
