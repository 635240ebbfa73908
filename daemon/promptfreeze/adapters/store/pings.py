"""What keep-warm must remember across restarts: its spending, and the paused tasks."""

from promptfreeze.core.cache.keep_warm import DAY_SECONDS

from .database import Database

_ROWS_KEPT = 5_000


class PingStore:
    """A payment has two dates, which differ only after the clock was set back. It counts for a day from each.

    `latest` never decreases from one payment to the next, so setting the clock back and forth frees nothing.
    `earliest` is never in the future, so a clock that was wrongly far ahead blocks pings for one day only.
    """

    def __init__(self, db: Database) -> None:
        self._db = db

    def reserve(self, amount: float, daily_cap: float, now: float) -> int | None:
        """The payment's id, or None if it would pass the cap."""
        self._db.write("UPDATE ping_spending SET earliest = ? WHERE earliest > ?", now, now)
        if self.spent_in_a_day(now) + amount > daily_cap:
            return None
        [(last_id, latest)] = self._db.query("SELECT max(id), max(latest) FROM ping_spending")
        payment = int(last_id or 0) + 1
        self._db.insert(
            "ping_spending", id=payment, amount=amount, earliest=now, latest=max(now, latest or now)
        )
        self._db.write(
            "DELETE FROM ping_spending WHERE id < ? AND earliest < ?", payment - _ROWS_KEPT, now - DAY_SECONDS
        )
        return payment

    def settle(self, payment: int, amount: float) -> None:
        self._db.write("UPDATE ping_spending SET amount = ? WHERE id = ?", amount, payment)

    def spent_in_a_day(self, now: float) -> float:
        [(spent,)] = self._db.query(
            "SELECT total(amount) FROM ping_spending WHERE earliest > ? OR (latest > ? AND latest <= ?)",
            now - DAY_SECONDS,
            now - DAY_SECONDS,
            now,
        )
        return float(spent)

    def note_stay(self, attempt_id: str, seconds: float) -> None:
        self._db.write("UPDATE attempts SET stayed_seconds = ? WHERE id = ?", seconds, attempt_id)

    def has_task(self, task_id: str) -> bool:
        return bool(self._db.query("SELECT 1 FROM tasks WHERE id = ?", task_id))

    def is_paused(self, task_id: str) -> bool:
        return bool(self._db.query("SELECT 1 FROM paused_tasks WHERE task_id = ?", task_id))

    def set_paused(self, task_id: str, paused: bool) -> None:
        if paused:
            self._db.insert("paused_tasks", "DO NOTHING", task_id=task_id)
        else:
            self._db.write("DELETE FROM paused_tasks WHERE task_id = ?", task_id)
