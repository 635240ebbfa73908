"""Tasks, their snapshots, and telling clients about them."""
