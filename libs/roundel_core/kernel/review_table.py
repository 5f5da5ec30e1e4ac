"""A run's reviews. What one shows may be a large value that many others show too."""

from collections import UserDict
from collections.abc import Callable

from roundel_contracts.base import Json
from roundel_contracts.reviews import Review
from roundel_core.packed import Packed


class ReviewTable(UserDict[str, Review]):
    """By id. In `data`, the values of a review's context may be `Packed`."""

    def __getitem__(self, id: str) -> Review:
        review = self.data[id]
        if Packed not in map(type, review.context.values()):
            return review
        return _with_context(review, lambda value: value.value() if isinstance(value, Packed) else value)

    def pack(self, id: str, packed: Callable[[Json], Json]) -> None:
        if id in self.data:
            self.data[id] = _with_context(self.data[id], packed)


def _with_context(review: Review, change: Callable[[Json], Json]) -> Review:
    return review.model_copy(update={"context": {key: change(value) for key, value in review.context.items()}})
