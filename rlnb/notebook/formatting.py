"""Formatting scores and durations for captions and status lines."""

from collections.abc import Mapping

SEPARATOR = " \N{MIDDLE DOT} "


def summary(status: Mapping[str, object]) -> str:
    """The header of a dashboard or a scoreboard, as one line."""
    return f"{status['title']}, {status['state']}: {status['facts']}"


def format_score(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def format_duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {rest} s" if minutes else f"{rest} s"
    return f"{minutes // 60} h {minutes % 60} min"
