"""What a row of the handler table can ask to have done before its handler runs."""

from attrs import define

from promptfreeze_protocol.models.base import Params

from .cache.ledger import Ledger
from .config import UserConfig


@define
class Needs:
    _config: UserConfig
    _ledger: Ledger

    async def config(self, params: Params) -> None:
        """The file as it is now, since its watcher may be late."""
        self._config.reload()

    async def prices(self, params: Params) -> None:
        """Loaded in a thread: the first use would otherwise hold up every client."""
        await self._ledger.ready()

    async def prices_to_choose_ttl(self, params: Params) -> None:
        if self._config.current.keep_warm.long_ttl:
            await self._ledger.ready()
