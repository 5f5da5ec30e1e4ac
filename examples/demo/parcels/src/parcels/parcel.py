"""What is sent, and where."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parcel:
    """A box with an address."""

    recipient: str
    country: str
    grams: int
    centimetres: tuple[int, int, int] = (20, 15, 10)

    def __post_init__(self) -> None:
        if self.grams <= 0:
            raise ValueError("A parcel must weigh something.")

    @property
    def billed_grams(self) -> int:
        """Carriers charge for a light, large box by its volume."""
        length, width, height = self.centimetres
        return max(self.grams, length * width * height // 5)
