"""Sending scenes no faster than the browser draws them. All times are in seconds."""

import math

# An answer is PROMPT from a browser with time to spare, and LATE from one that is falling behind.
# One that takes longer than AWAY is from a page that was hidden or reloaded.
PROMPT, LATE, AWAY = 0.03, 0.2, 4.0
BETWEEN_QUESTIONS = 0.8
# Late answers put a gap between scenes. One that has shrunk below the least is dropped.
LEAST_GAP, WIDEST_GAP = 0.02, 1.0


class Flow:
    """Now and then asks the browser to say when it has drawn a scene, and spaces scenes out if it answers late.

    Questions are rare because each answer makes the kernel busy for a moment, and for that JupyterLab redraws its
    toolbar, its status bar and its icon: more work than several scenes. A browser that finds itself behind answers
    unasked.
    """

    def __init__(self) -> None:
        self._sent = self._asked = 0
        self.start()

    def start(self) -> None:
        """Forget how slow the browser has been: it may only have been loading the page."""
        self._asked_at: float | None = None
        self._answered_at = self.next_at = -math.inf
        self._gap = 0.0

    def stamp(self, now: float) -> dict[str, float]:
        """The number of a scene that is sent now, and that of the latest scene which is to be answered."""
        self._sent, self.next_at = self._sent + 1, now + self._gap
        if self._asked_at is None and now - self._answered_at >= BETWEEN_QUESTIONS + 2 * self._gap:
            self._asked, self._asked_at = self._sent, now
        return {"number": self._sent, "asked": self._asked, "sent": now}

    def answered(self, number: int, sent: float, now: float) -> None:
        """The browser has drawn the scene with this stamp, and has drawn or skipped those before it."""
        if number >= self._asked:
            self._asked_at = None
        # A scene from before the last answer was in a queue that has been dealt with.
        if sent < self._answered_at or (delay := now - sent) > AWAY:
            return
        if delay > LATE:
            self._gap = min(max(2 * self._gap, delay / 4), WIDEST_GAP)
        elif self._gap:
            # With no queue before it, the delay is about what one scene costs. Twice that leaves room to catch up.
            gap = max(min(self._gap / 2, delay), 2 * (delay - PROMPT))
            self._gap = gap if gap >= LEAST_GAP else 0.0
        # A slow browser needs a while for what its own answer sets off.
        self._answered_at, self.next_at = now, now + 2 * self._gap

    def is_stalled(self, now: float) -> bool:
        """Whether nothing more should be sent until the answer comes."""
        return self._asked_at is not None and now - self._asked_at > LATE
