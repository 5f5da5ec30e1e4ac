"""What a strategy of your own is written with."""

from roundel_core.strategies.custom import Team, strategy
from roundel_core.strategies.tasks import Assignment, MemberRef, Result, Task

__all__ = ["Assignment", "MemberRef", "Result", "Task", "Team", "strategy"]
