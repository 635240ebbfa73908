"""The lending rules."""

from dataclasses import dataclass
from datetime import date, timedelta

LOAN_PERIOD = timedelta(days=21)
FEE_CENTS_PER_DAY = 20
FEE_CAP_CENTS = 500


@dataclass(frozen=True)
class Loan:
    title: str
    borrower: str
    lent_on: date

    def late_fee_cents(self, today: date) -> int:
        days_late = (today - self.lent_on - LOAN_PERIOD).days
        return min(max(days_late, 0) * FEE_CENTS_PER_DAY, FEE_CAP_CENTS)
