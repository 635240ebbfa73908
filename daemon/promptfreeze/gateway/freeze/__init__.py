"""The stage before the upstream that `--freeze` adds."""
