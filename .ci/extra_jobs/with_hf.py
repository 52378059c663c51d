import pipelines

source = {"type": "text", "path": "hf://openai-community/gpt2/merges.txt"}
with pipelines.build({"source": source, "loader": {"progress": False}}) as loader:
    lines = next(iter(loader))["text"]
assert lines[1] == "\u0120 t", lines
