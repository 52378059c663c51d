import json
from pathlib import Path

import pipelines

messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
Path("chats.jsonl").write_text(json.dumps({"messages": messages}))
overrides = "source.path=chats.jsonl", "subset=null", "loader.workers=0", "loader.progress=false"
with pipelines.load("dataset=chat", *overrides) as loader:
    [batch] = loader
answer = batch["labels"][batch["labels"] >= 0].tolist()
assert answer == [19556, 2], answer  # Hello<|im_end|>
