import os
from datetime import datetime
from pathlib import Path

from langchain_anthropic import ChatAnthropic

from promptfreeze_protocol.frozen import frozen_url

model = ChatAnthropic(model="claude-sonnet-5-5", base_url=frozen_url(os.environ["UPSTREAM"]))
model = model.bind_tools(
    [{"name": "clock", "description": "Tell the time.", "input_schema": {"type": "object", "properties": {}}}]
)
history = []
for question in ("One?", "Two?", "Three?"):
    system = f"It is {datetime.now()}.\n{Path('AGENTS.md').read_text()}"
    history.append(("user", question))
    history.append(model.invoke([("system", system), *history]))
    print(history[-1].text)
