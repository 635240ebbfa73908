"""The states of a thread's request, and what each allows.

    idle -- prepareRequest --> prepared -- acknowledgeRequest --> receiving -- its host leaves --> orphaned
    idle, prepared -- generate --> sending -- the store fails after content came --> unstored

Settling, abandoning and `stop` lead back to idle, and a retry stays where it is.

Keep-warm pings use a client's key, so they have an owner. They end when that client leaves.
"""

from typing import Literal

from promptfreeze_protocol.errors import Reason, Refusal

from .records import ThreadRecord

RequestState = Literal["idle", "prepared", "sending", "receiving", "orphaned", "unstored"]
Action = Literal["edit", "discard", "prepare", "generate", "settle"]
"""`edit` changes the messages. `discard` drops a request that is out of date, as a compaction does.
`settle` is a host's word on its request: it also stands for acknowledging and abandoning."""
Verdict = Literal["go", "busy", "fail_first"]
"""`fail_first`: nobody will finish the answer, so it is marked as failed, and the thread is idle."""

_ACTIONS: tuple[Action, ...] = ("edit", "discard", "prepare", "generate", "settle")
# fmt: off
_VERDICTS: dict[RequestState, tuple[Verdict, ...]] = {
    #             edit          discard       prepare       generate      settle      who owns the pings
    "idle":      ("go",         "go",         "go",         "go",         "go"),    # who ran `generate`
    "prepared":  ("busy",       "go",         "go",         "go",         "go"),    # nobody
    "sending":   ("busy",       "busy",       "busy",       "busy",       "busy"),  # nobody
    "receiving": ("busy",       "busy",       "busy",       "busy",       "go"),    # nobody
    # A host that only lost its connection can still settle, until another call needs the thread.
    "orphaned":  ("fail_first", "fail_first", "fail_first", "fail_first", "go"),    # nobody
    "unstored":  ("busy",       "busy",       "busy",       "fail_first", "go"),    # nobody
}
# fmt: on


def verdict(state: RequestState, action: Action) -> Verdict:
    return _VERDICTS[state][_ACTIONS.index(action)]


def busy(thread: ThreadRecord) -> Refusal:
    message = f"Thread {thread.id} has an open request. Settle or abandon it, or call stop."
    return Refusal(Reason.THREAD_BUSY, message, requestId=thread.request.id if thread.request else None)
