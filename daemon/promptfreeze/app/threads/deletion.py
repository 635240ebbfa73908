"""`deleteThread`."""

from functools import partial

from attrs import define

from promptfreeze.adapters.store.database import Database
from promptfreeze.adapters.store.tasks import TaskStore
from promptfreeze.adapters.store.threads import ThreadStore
from promptfreeze.app.cache.keep_warm import CacheWarmer
from promptfreeze.app.calls import Call
from promptfreeze.app.history_cache import HistoryCache
from promptfreeze.app.request_states import RequestStates
from promptfreeze.app.tasks.access import managed_task
from promptfreeze.core.threads.records import ThreadRecord
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.threads import DeletedThreads, DeleteThreadParams


@define
class ThreadDeletion:
    _db: Database
    _tasks: TaskStore
    _threads: ThreadStore
    _histories: HistoryCache
    _keep_warm: CacheWarmer
    _states: RequestStates

    async def delete(self, call: Call, params: DeleteThreadParams) -> DeletedThreads:
        thread = self._threads.get(params.thread_id)
        if thread.id == managed_task(self._tasks, thread.task_id).root_thread_id:
            message = f"Thread {thread.id} is its task's root. Delete the task, or rewind the thread."
            raise Refusal(Reason.THREAD_IS_ROOT, message)
        doomed = self._with_forks(thread)
        ids = [each.id for each in doomed]
        if len(doomed) > 1 and not params.include_forks:
            message = f"Other threads inherit from {thread.id}. Pass includeForks to delete them too."
            raise Refusal(Reason.THREAD_HAS_FORKS, message, threadIds=ids[1:])

        def change() -> DeletedThreads:
            for each in doomed:
                self._threads.delete(self._states.require(each, "discard"))
                self._db.after_commit(partial(self._keep_warm.disarm, each.id))
                self._db.after_commit(partial(self._histories.forget, each.id))
            return DeletedThreads(thread_ids=ids)

        deleted = call.commit(thread.task_id, change)
        await self._db.log.empty()
        return deleted

    def _with_forks(self, thread: ThreadRecord) -> list[ThreadRecord]:
        """Threads are listed oldest first, so a fork comes after its parent."""
        found = {thread.id: thread}
        for each in map(self._threads.get, self._threads.ids(thread.task_id)):
            if each.parent_thread_id in found:
                found[each.id] = each
        return list(found.values())
