"""A bound on the memory that one worker's large prediction requests and replies hold at once."""

import threading

from linserve.errors import Busy

# Less than this is not counted, so ordinary requests are answered however many large ones there are.
UNCOUNTED = 256 << 10


class MemoryBudget:
    """`capacity` bytes, shared by a worker's threads."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.used = 0
        self.lock = threading.Lock()


class Reservation:
    """One request's share of the budget. Its transport releases it once the reply has been sent."""

    def __init__(self, budget: MemoryBudget) -> None:
        self._budget = budget
        self.size = 0

    def grow_to(self, size: int) -> None:
        """Hold at least `size` bytes, or raise Busy. A request that has the worker to itself always fits."""
        if size <= UNCOUNTED or size <= self.size:
            return
        budget = self._budget
        with budget.lock:
            others = budget.used - self.size
            if others and others + size > budget.capacity:
                raise Busy("The server is holding as many large batches as it can. Try again shortly.", "busy")
            budget.used, self.size = others + size, size

    def release(self) -> None:
        if self.size:
            with self._budget.lock:
                self._budget.used -= self.size
                self.size = 0
