"""The daemon itself."""

from .base import Model, Params
from .tasks import Problem


class DaemonStatusParams(Params):
    check_store: bool = False
    """Read the whole store, so that `problems` names all damage, and not only what calls have met."""


class UseNetworkParams(Model):
    variables: dict[str, str]
    """By upper-case name: `HTTPS_PROXY`, `NO_PROXY`, `SSL_CERT_FILE` and the like. Paths are absolute."""


class WorkspaceStatus(Model):
    workspace: str
    watches: int
    scans: int
    """Since the workspace was loaded."""


class DaemonStatus(Model):
    pid: int
    version: str
    protocol_version: int
    started_at: float
    clients: int
    tasks: int
    workspaces: list[WorkspaceStatus]
    """Those being watched."""
    config_path: str
    state_path: str
    log_path: str
    problems: list[Problem]
