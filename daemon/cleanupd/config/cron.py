"""Evaluates cron expressions as crontab does."""

from datetime import UTC, datetime

from cronsim import CronSim, CronSimError

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def next_match(expression: str, after: datetime) -> datetime:
    return next(CronSim(_NICKNAMES.get(expression, expression), after))


def check_cron(expression: str) -> None:
    """Raises ValueError if an expression is invalid or never matches."""
    try:
        next_match(expression, datetime.now(UTC))
    except (CronSimError, StopIteration) as error:
        problem = str(error).lower() or "it never matches"
        raise ValueError(f'cron: "{expression}" is not a schedule: {problem}. Write one like "0 * * * *"') from None
