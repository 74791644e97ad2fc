"""Flow control for the player: sending snapshots no faster than the browser draws them. Times are in seconds."""

import math

# Thresholds for the delay of an acknowledgement (ack). A browser with time to spare is within FAST_ACK, and one that is
# falling behind exceeds LATE_ACK. An ack later than STALE_ACK comes from a page that was hidden or reloaded.
FAST_ACK, LATE_ACK, STALE_ACK = 0.03, 0.2, 4.0
ACK_INTERVAL = 0.8
# Late acks add a gap between snapshots. A gap that shrinks below MIN_GAP is removed.
MIN_GAP, MAX_GAP = 0.02, 1.0


class Throttle:
    """Periodically asks the browser to acknowledge a drawn snapshot, and spaces snapshots out if the ack is late.

    Acks are requested rarely, because each one marks the kernel busy for a moment. JupyterLab then redraws its toolbar,
    status bar and icon, which costs more than several snapshots. A browser that is behind sends an ack unrequested: see
    `draw_queue.js`.
    """

    def __init__(self) -> None:
        self._sent = self._requested = 0
        self.start()

    def start(self) -> None:
        """Forget earlier delays, since the browser may only have been loading the page."""
        self._requested_at: float | None = None
        self._acked_at = self.next_at = -math.inf
        self._gap = 0.0

    def stamp(self, now: float) -> dict[str, float]:
        """Register a snapshot that is sent now. Return its number and time, and the latest number that needs an ack."""
        self._sent, self.next_at = self._sent + 1, now + self._gap
        if self._requested_at is None and now - self._acked_at >= ACK_INTERVAL + 2 * self._gap:
            self._requested, self._requested_at = self._sent, now
        return {"number": self._sent, "ack_requested": self._requested, "sent": now}

    def acknowledge(self, number: int, sent: float, now: float) -> None:
        """Record that the browser has drawn this snapshot, and has drawn or skipped all earlier ones."""
        if number >= self._requested:
            self._requested_at = None
        # A snapshot sent before the previous ack was delayed by a backlog that the gap already accounts for.
        if sent < self._acked_at or (delay := now - sent) > STALE_ACK:
            return
        if delay > LATE_ACK:
            self._gap = min(max(2 * self._gap, delay / 4), MAX_GAP)
        elif self._gap:
            # Without a backlog, the delay is about the cost of one snapshot. Twice that leaves time to catch up.
            gap = max(min(self._gap / 2, delay), 2 * (delay - FAST_ACK))
            self._gap = gap if gap >= MIN_GAP else 0.0
        # Give a slow browser time for the redraws that its own ack causes in JupyterLab.
        self._acked_at, self.next_at = now, now + 2 * self._gap

    def is_stalled(self, now: float) -> bool:
        """Whether sending must stop until the requested ack arrives."""
        return self._requested_at is not None and now - self._requested_at > LATE_ACK
