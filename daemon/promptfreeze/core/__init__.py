"""Pure logic. The clock is passed in."""
