import unittest
from datetime import date

from shelf.loans import FEE_CAP_CENTS, Loan

LOAN = Loan("Field Guide to Mosses", "desk 4", date(2026, 3, 1))


class LateFees(unittest.TestCase):
    def test_nothing_is_owed_on_the_due_date(self) -> None:
        self.assertEqual(LOAN.late_fee_cents(date(2026, 3, 22)), 0)

    def test_the_fee_stops_at_the_cap(self) -> None:
        self.assertEqual(LOAN.late_fee_cents(date(2026, 12, 1)), FEE_CAP_CENTS)
