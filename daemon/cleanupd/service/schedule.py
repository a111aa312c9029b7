"""Tells the daemon when a sweep is due, by the config's `interval` or `cron`."""

from collections.abc import Callable
from datetime import UTC, datetime, tzinfo

from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger
from apscheduler.triggers.interval import IntervalTrigger

from cleanupd.config.cron import next_match
from cleanupd.config.settings import Config

_JOB = "sweep"


class _Crontab(BaseTrigger):  # type: ignore[misc]
    """Fires when crontab would. APScheduler's own cron trigger differs in weekdays, nicknames and clock changes."""

    def __init__(self, expression: str) -> None:
        self._expression = expression
        self._zone = _local_zone()

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        return next_match(self._expression, (previous_fire_time or now).astimezone(self._zone)).astimezone(UTC)


class Schedule:
    def __init__(self, on_due: Callable[[], None]) -> None:
        self._on_due = on_due
        self._rule: str | float | None = None
        self._scheduler = BackgroundScheduler(timezone=UTC)
        self._scheduler.start()

    def follow(self, config: Config) -> None:
        """Switches to the config's schedule. An unchanged schedule keeps its next due time."""
        if (config.cron or config.interval) == self._rule:
            return
        self._rule = config.cron or config.interval
        trigger = (
            _Crontab(config.cron) if config.cron else IntervalTrigger(seconds=max(config.interval, 0.1), timezone=UTC)
        )
        # A sweep that was missed, as during a suspend, runs once, however late it is.
        self._scheduler.add_job(
            self._on_due, trigger, id=_JOB, replace_existing=True, misfire_grace_time=None, coalesce=True
        )

    def next_due(self) -> float:
        return float(self._scheduler.get_job(_JOB).next_run_time.timestamp())

    def wake_up(self) -> None:
        """Makes the scheduler check the time, since it sleeps on a clock that stands still during a suspend."""
        self._scheduler.wakeup()

    def close(self) -> None:
        self._scheduler.shutdown()


def _local_zone() -> tzinfo | None:
    from tzlocal import get_localzone

    try:
        return get_localzone()
    except (KeyError, ValueError):  # a TZ that names no zone: the C library still knows the offset
        return datetime.now().astimezone().tzinfo
