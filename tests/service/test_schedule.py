import threading
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import tzlocal
from freezegun import freeze_time

from cleanupd.config.cron import next_match
from cleanupd.config.settings import Config, Duration
from cleanupd.service.schedule import Schedule
from cleanupd.text import to_iso
from tests.support.box import eventually

SATURDAY_NOON = "2031-04-05 12:00"


@pytest.fixture
def local_zone(monkeypatch):
    def use(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()
        tzlocal.unix._cache_tz = tzlocal.unix._cache_tz_name = None

    yield use
    use("UTC")


@pytest.mark.parametrize(
    ("cron", "zone", "due"),
    [
        ("0 * * * *", "UTC", "2031-04-05T13:00:00Z"),
        ("0 3 * * 0", "UTC", "2031-04-06T03:00:00Z"),
        ("0 3 * * 7", "UTC", "2031-04-06T03:00:00Z"),
        ("0 3 20 * 1", "UTC", "2031-04-07T03:00:00Z"),
        ("@daily", "Asia/Tokyo", "2031-04-05T15:00:00Z"),
        ("@daily", "XYZ0", "2031-04-06T00:00:00Z"),
    ],
)
def test_cron_means_what_it_does_in_a_crontab(local_zone, cron, zone, due):
    local_zone(zone)
    with freeze_time(SATURDAY_NOON), closing(Schedule(lambda: None)) as schedule:
        schedule.follow(Config(cron=cron))
        assert to_iso(schedule.next_due()) == due


def test_cron_fires_once_when_the_clocks_go_back():
    first = next_match("30 1 * * *", datetime(2031, 11, 2, tzinfo=ZoneInfo("America/New_York")))
    assert next_match("30 1 * * *", first).astimezone(UTC) - first.astimezone(UTC) == timedelta(hours=25)


@pytest.mark.parametrize("config", [Config(interval=Duration(600)), Config(cron="*/10 * * * *")])
def test_sweeps_missed_in_a_suspend_run_once_on_waking(config):
    due = threading.Semaphore(0)
    with freeze_time(SATURDAY_NOON) as clock, closing(Schedule(due.release)) as schedule:
        schedule.follow(config)
        clock.tick(300)
        schedule.follow(config)
        assert to_iso(schedule.next_due()) == "2031-04-05T12:10:00Z"
        clock.tick(8 * 3600)
        schedule.wake_up()
        assert due.acquire(timeout=60)
        eventually(lambda: to_iso(schedule.next_due()) == "2031-04-05T20:10:00Z")
    assert not due.acquire(blocking=False)
