"""The ledger, reports and keep-warm."""
