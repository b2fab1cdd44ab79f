"""A cache of decoded pictures that other threads fill ahead of their use."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

Decoded = TypeVar("Decoded")
# A GPU's step is several times quicker than decoding a 1080p frame.
THREADS = 8


class DecodedAhead(Generic[Decoded]):
    """Called with an index, it gives what `decode` does. It keeps the `capacity` most recently wanted."""

    def __init__(self, decode: Callable[[int], Decoded], capacity: int) -> None:
        self._decode, self._capacity = decode, max(1, capacity)
        self._results: OrderedDict[int, Future[Decoded]] = OrderedDict()
        self._lock, self._pool = threading.Lock(), ThreadPoolExecutor(THREADS, "decoding")

    def __len__(self) -> int:
        return len(self._results)

    def _wanted(self, index: int) -> Future[Decoded]:
        with self._lock:
            if index not in self._results:
                self._results[index] = self._pool.submit(self._decode, index)
            self._results.move_to_end(index)
            while len(self._results) > self._capacity:
                self._results.popitem(last=False)
            return self._results[index]

    def expect(self, index: int) -> None:
        """Start on one that will be asked for soon."""
        self._wanted(index)

    def __call__(self, index: int) -> Decoded:
        return self._wanted(index).result()
