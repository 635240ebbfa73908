"""Which tools, or which line of the system prompt, a rebuild changed."""

from itertools import zip_longest

from promptfreeze.core.request import Kernel
from promptfreeze_protocol.models.causes import Cause


def kernel_change(old: Kernel, new: Kernel) -> Cause | None:
    """Of the first part that differs."""
    before, after = ({tool.name: tool for tool in kernel.tools} for kernel in (old, new))
    added = [name for name in after if name not in before]
    removed = [name for name in before if name not in after]
    changed = [name for name in after if name in before and before[name] != after[name]]
    if added or removed or changed:
        return Cause(kind="rebuilt", added=added or None, removed=removed or None, changed=changed or None)
    pairs = enumerate(zip_longest(old.system.split("\n"), new.system.split("\n")), 1)
    return next((Cause(kind="rebuilt", line=number) for number, (was, now) in pairs if was != now), None)
