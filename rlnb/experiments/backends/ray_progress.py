"""A Ray actor that relays progress reports to the driver, and pruning decisions back. Tasks cannot call a driver."""

import asyncio
import itertools
from contextlib import suppress
from typing import Any


class ProgressRelay:
    def __init__(self) -> None:
        self._tickets, self._arrival = itertools.count(), asyncio.Event()
        self._questions: list[tuple[int, int, bytes]] = []
        self._answers: dict[int, asyncio.Future[Any]] = {}

    async def ask(self, sender: int, message: bytes) -> Any:
        ticket = next(self._tickets)
        self._answers[ticket] = answer = asyncio.get_running_loop().create_future()
        self._questions.append((ticket, sender, message))
        self._arrival.set()
        return await answer

    async def exchange(self, answers: dict[int, Any]) -> list[tuple[int, int, bytes]]:
        """Deliver answers by their tickets, and wait a moment for new questions: (ticket, sender, message)."""
        for ticket, answer in answers.items():
            self._answers.pop(ticket).set_result(answer)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._arrival.wait(), 0.1)
        self._arrival.clear()
        questions, self._questions = self._questions, []
        return questions
