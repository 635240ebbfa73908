"""Files, watcher, store, HTTP, config and prices."""
