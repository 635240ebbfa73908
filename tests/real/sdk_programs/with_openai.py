import os
import sys
from datetime import datetime
from pathlib import Path

from openai import OpenAI

from promptfreeze_protocol.frozen import frozen_url

client = OpenAI(base_url=frozen_url(os.environ["UPSTREAM"] + "/v1"))
clock = {"name": "clock", "parameters": {"type": "object", "properties": {}}}
history = []
for question in ("One?", "Two?", "Three?"):
    system = f"It is {datetime.now()}.\n{Path('AGENTS.md').read_text()}"
    history.append({"role": "user", "content": question})
    if sys.argv[1] == "chat":
        messages = [{"role": "system", "content": system}, *history]
        tools = [{"type": "function", "function": clock}]
        reply = client.chat.completions.create(model="gpt-5.5", messages=messages, tools=tools)
        text = reply.choices[0].message.content
    else:
        tools = [{"type": "function", **clock}]
        reply = client.responses.create(model="gpt-5.5", instructions=system, input=history, tools=tools)
        text = reply.output_text
    history.append({"role": "assistant", "content": text})
    print(text)
