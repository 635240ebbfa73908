import os
import sys
from datetime import datetime
from pathlib import Path

from openai import OpenAI

from promptfreeze_protocol.frozen import frozen_url

client = OpenAI(base_url=frozen_url(os.environ["UPSTREAM"] + "/v1"))
history = []
for question in ("One?", "Two?", "Three?"):
    system = f"It is {datetime.now()}.\n{Path('AGENTS.md').read_text()}"
    history.append({"role": "user", "content": question})
    if sys.argv[1] == "chat":
        messages = [{"role": "system", "content": system}, *history]
        text = client.chat.completions.create(model="gpt-5.5", messages=messages).choices[0].message.content
    else:
        text = client.responses.create(model="gpt-5.5", instructions=system, input=history).output_text
    history.append({"role": "assistant", "content": text})
    print(text)
