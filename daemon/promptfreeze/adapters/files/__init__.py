"""Reading and watching a workspace's input files."""
