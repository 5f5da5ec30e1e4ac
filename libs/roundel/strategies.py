"""What a strategy of your own is written with."""

from roundel_core.strategies.keyed import Team
from roundel_core.strategies.marking import strategy
from roundel_core.strategies.work import Assignment, Result, Seat, Task

__all__ = ["Assignment", "Result", "Seat", "Task", "Team", "strategy"]
