"""What a gateway tells the daemon: hashes, sizes and usage."""

from .base import Command, Model


class ObserveRequestParams(Command):
    workspace: str


class Observed(Model):
    task_id: str
