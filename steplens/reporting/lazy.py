"""A long list of which a page shows little."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, overload

_T = TypeVar("_T")


class LazyList(Sequence[_T]):
    """Makes only the items that are asked for."""

    def __init__(self, length: int, make: Callable[[slice], list[_T]]) -> None:
        self._length = length
        self._make = make

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[_T]:
        return iter(self[:])

    @overload
    def __getitem__(self, index: int) -> _T: ...
    @overload
    def __getitem__(self, index: slice) -> list[_T]: ...
    def __getitem__(self, index: Any) -> Any:
        places = range(self._length)[index]
        if isinstance(places, int):
            return self._make(slice(places, places + 1))[0]
        return self._make(slice(places.start, places.stop, places.step)) if places else []
