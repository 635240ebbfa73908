"""The user's config as it is now. While the file is broken, the last good one stays in force."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from promptfreeze.adapters.config_file import parse_config, read_config_text
from promptfreeze.adapters.files.watch_plan import WatchPlan
from promptfreeze.adapters.files.watcher import Watcher
from promptfreeze.adapters.store.config import ConfigStore
from promptfreeze.adapters.store.database import Database
from promptfreeze.core.config import Config, KeepWarmConfig
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.tasks import Problem

from .background import Debouncer
from .signals import Signal


class UserConfig:
    def __init__(self, path: Path, db: Database) -> None:
        self.path = path
        self.current = Config()
        self.problems: list[Problem] = []
        self._store = ConfigStore(db)
        self._last_good: Config | None = None
        self._seen: tuple[str, str] | None = None
        self.changed: Signal[[]] = Signal()
        self._debouncer = Debouncer(self._follow)
        self._watcher = Watcher(self._debouncer.hint)
        self._follow()

    @property
    def allowed_folders(self) -> tuple[Path, ...]:
        return tuple(Path(folder).expanduser() for folder in self.current.allowed_folders)

    def reload(self) -> None:
        try:
            text, failure = read_config_text(self.path), ""
        except Refusal as refusal:
            text, failure = "", refusal.message
        if (text, failure) == self._seen:
            return
        self._seen = (text, failure)
        try:
            if not failure:
                self._accept(text)
        except Refusal as refusal:
            failure = refusal.message
        if failure:
            self._fall_back(failure)
        self.changed.emit()

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """A profile or route is usually missing because the file that defines it is broken."""
        try:
            yield
        except Refusal as refusal:
            if not self.problems:
                raise
            raise Refusal(Reason.CONFIG_INVALID, f"{refusal.message} {self.problems[0].message}") from None

    def close(self) -> None:
        self._debouncer.cancel()
        self._watcher.close()

    def _follow(self) -> None:
        self._watcher.follow(WatchPlan.for_file(self.path))
        self.reload()

    def _accept(self, text: str) -> None:
        self.current, self.problems = parse_config(text), []
        self._last_good = self.current
        # A full disk must not keep the config from taking effect.
        with suppress(Refusal):
            self._store.keep(text)

    def _fall_back(self, failure: str) -> None:
        with suppress(Refusal):
            self.current = self._last_good or self._store.last_good()
        # The edit that broke the file may have been meant to withdraw consent.
        self.current = self.current.model_copy(update={"keep_warm": KeepWarmConfig()})
        message = f"{failure} Its last good settings stay in force, without keep-warm."
        self.problems = [Problem(kind="config", uri=self.path.as_uri(), message=message)]
