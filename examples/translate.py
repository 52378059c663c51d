"""Trains a tiny transformer to translate bytes, on batches that fit a token budget.

python examples/translate.py                       # on made-up sentences
python examples/translate.py source.path=hin.txt   # on yours: source, a tab, target
"""

import sys

import torch
from torch import nn

import pipelines

WIDTH, START, END, STEPS = 64, 2, 3, 120  # two control codes mark the ends of a target


class Translator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bytes, self.places = nn.Embedding(256, WIDTH), nn.Embedding(1024, WIDTH)
        self.body = nn.Transformer(WIDTH, 2, 1, 1, 2 * WIDTH, dropout=0.0, batch_first=True)
        self.head = nn.Linear(WIDTH, 256)

    def embed(self, ids: torch.Tensor) -> torch.Tensor:
        return self.bytes(ids) + self.places(torch.arange(ids.shape[1]))

    def forward(self, source: torch.Tensor, mask: torch.Tensor, said: torch.Tensor) -> torch.Tensor:
        hidden = self.body(
            self.embed(source),
            self.embed(said),
            tgt_mask=self.body.generate_square_subsequent_mask(said.shape[1]),
            src_key_padding_mask=~mask,
            memory_key_padding_mask=~mask,
        )
        return self.head(hidden)


def loss_of(model: Translator, batch: dict[str, torch.Tensor]) -> torch.Tensor:
    target, mask = batch["target"], batch["target_mask"]
    said = nn.functional.pad(target, (1, 0), value=START)
    wanted = nn.functional.pad(target.masked_fill(~mask, -100), (0, 1), value=-100)
    wanted[torch.arange(len(target)), mask.sum(1)] = END
    scores = model(batch["source"], batch["source_mask"], said)
    return nn.functional.cross_entropy(scores.flatten(0, 1), wanted.flatten())


def main() -> None:
    torch.manual_seed(0)
    settings = ["dataset=translation", "loader.max_tokens=1024", *sys.argv[1:]]
    model, losses = Translator(), []
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    with pipelines.load(*settings) as loader:
        while len(losses) < STEPS:
            for batch in loader:
                loss = loss_of(model, batch)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                losses.append(loss.item())
                if len(losses) % 20 == 0:
                    print(f"step {len(losses)}: loss {sum(losses[-20:]) / 20:.3f}")
                if len(losses) == STEPS:
                    break


if __name__ == "__main__":
    main()
