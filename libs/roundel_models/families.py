"""What genai-prices does not record: how much a family of models can write, and what it cannot do."""

import re
from typing import NamedTuple, get_args

from roundel_contracts.models import Ability


class Family(NamedTuple):
    output_limit: int | None = None
    lacks: tuple[Ability, ...] = ()
    reserved: int = 0
    """How many tokens of the listed context window are only for the answer, however short that is."""
    reasons: bool = False
    """True if the model can be billed for reasoning that its stream does not show."""

    @property
    def abilities(self) -> tuple[Ability, ...]:
        return tuple(ability for ability in get_args(Ability) if ability not in self.lacks)


_FAMILIES = {
    r"claude-3-7": Family(64_000, ("json",), reasons=True),
    r"claude-3-5": Family(8192, ("json",)),
    r"claude-3": Family(4096, ("json",)),
    r"claude-opus-4[-@](0|1|2025)": Family(32_000, ("json",), reasons=True),
    r"claude-sonnet-4[-@](0|2025)": Family(64_000, ("json",), reasons=True),
    r"claude-[a-z]+-4-5": Family(64_000, reasons=True),
    r"claude-[a-z]+-(4-[6-9]|5)": Family(128_000, reasons=True),
    r"gpt-3\.5": Family(4096, ("json", "vision")),
    r"gpt-4-turbo|gpt-4o-2024-05-13": Family(4096, ("json",)),
    r"gpt-4o|gpt-[\d.]+-chat": Family(16_384),
    r"gpt-4\.1": Family(32_768),
    r"gpt-4(-|$)": Family(4096, ("json", "vision")),
    r"gpt-[56]": Family(128_000, reserved=128_000, reasons=True),
    r"o3-mini": Family(100_000, ("vision",), reasons=True),
    r"o[134](-|$)": Family(100_000, reasons=True),
    r"gemini-(2\.5|3)": Family(65_536, reasons=True),
    r"gemini-4": Family(1_000_000, reasons=True),
    r"deepseek-(chat|reasoner|v4)": Family(None, ("json", "vision")),
    r"deepseek-flash": Family(None, ("json",)),
}
"""The families, by a pattern for the start of a model's name. The first match counts."""


def family_of(model: str) -> Family:
    """Find a model's family, ignoring the publisher that Bedrock and Vertex put before its name."""
    model = re.sub(r"^(.*\banthropic\.|google/)", "", model)
    return next((family for start, family in _FAMILIES.items() if re.match(start, model)), Family())
