"""The promptfreeze daemon, its relay, gateway and command line."""
