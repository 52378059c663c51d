"""Pre-trains a tiny Llama: torchrun --nproc-per-node 2 examples/pretrain.py FOLDER [KEY=VALUE ...]

Stop it at any time, and the same command goes on. To change the mixture from there, add the new
weights, as in source.weights.code=0.5, and the loader prints the stage that does so.
"""

import sys
from pathlib import Path

import torch
import torch.distributed as distributed
from torch.nn.parallel import DistributedDataParallel
from transformers import LlamaConfig, LlamaForCausalLM

import pipelines

EPOCHS, CHECKPOINT_EVERY = 2, 4
VOCABULARY = 257  # the bytes, and eos


def main() -> None:
    folder, overrides = Path(sys.argv[1]), sys.argv[2:]
    folder.mkdir(parents=True, exist_ok=True)
    distributed.init_process_group("gloo")
    loader = pipelines.load("dataset=pretraining", *overrides)
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=VOCABULARY, num_hidden_layers=2, **sizes))
    optimizer = torch.optim.AdamW(model.parameters(), 0.003)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}

    checkpoint = folder / "checkpoint.pt"
    if checkpoint.exists():
        for name, state in torch.load(checkpoint).items():
            parts[name].load_state_dict(state)

    parallel = DistributedDataParallel(model)
    for epoch in range(loader.epoch, EPOCHS):
        for step, batch in enumerate(loader, 1):
            loss = parallel(**batch).loss
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if step % CHECKPOINT_EVERY == 0 and distributed.get_rank() == 0:
                states = {name: part.state_dict() for name, part in parts.items()}
                torch.save(states, folder / "new")
                (folder / "new").replace(checkpoint)
                print(f"epoch {epoch}: loss {loss:.3f}", flush=True)

    if distributed.get_rank() == 0:
        model.save_pretrained(folder / "model")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
