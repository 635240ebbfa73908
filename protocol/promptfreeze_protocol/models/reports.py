"""Where the money went."""

from .base import Model, Params


class ReportParams(Params):
    workspace: str | None = None


class Report(Model):
    attempts: int
