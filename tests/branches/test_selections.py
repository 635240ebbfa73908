"""Selections as people make them, in the answer as a viewer shows it."""

import pytest

from tests.support.tasks import refused

SOURCE = """\
## The *plan*

Use a **bounded queue** and read [the guide](https://example.com/guide "Guide") first,
because this line
wraps. Call `run(a < b)` &amp; keep\\_going ~~never~~.

1. Build the index
2. Ship it
   - [x] with **notes**
   - and tests

```python
def main():
    return  1
```

> Quoted **advice**
> goes on.

| Name | Size |
|---|---|
| small | 1<br>or 2 |

这是**第一行**，
然后是第二行。缓存
命中率很高。

Family 👨‍👩‍👧 time, **love ❤️** and café. Return a List<String> of **names**.
"""

SELECTIONS = [
    "a **bounded queue** and",
    "Use a bounded queue and read the guide first",
    "The plan\n\nUse a bounded",
    "because this line wraps.",
    "because this\r\nline\u00a0wraps.",
    "Call run(a < b) & keep_going never.",
    "the index\nShip it\nwith notes\nand tests",
    "1. Build the index\n2. Ship it\n  • ☑ with notes\n  • and tests",
    "and tests\ndef main():\n    return  1\nQuoted advice",
    "Quoted advice goes on.",
    "Name\tSize\nsmall\t1\nor 2",
    "这是第一行，然后是第二行。缓存命中率",
    "缓存 命中率",
    "👨‍👩‍👧 time, love ❤ and cafe\u0301.",
    "a List<String> of names",
    "ded queue an",
]
NOT_THERE = [
    "boundedqueue",
    "queue bounded",
    "the guide Guide",
    "USE A BOUNDED",
    "第三行",
    "•",
    "\u200b",
    "Ship it 3",
]


async def test_what_a_reader_can_select_is_found_and_nothing_else(chat):
    source = await chat.turn(chat.root, SOURCE)
    for selection in SELECTIONS:
        try:
            branch = await chat.fork(source, selection)
        except Exception as error:
            pytest.fail(f"{selection!r}: {error}")
        assert (await chat.client.get_draft(thread_id=branch)).quotes[0].text == selection
    for selection in NOT_THERE:
        await refused(chat.fork(source, selection), "text_not_in_source")
