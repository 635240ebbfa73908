"""Tasks and reports, as terminal lines and as a page."""
