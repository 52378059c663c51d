"""Run by torchrun."""

import torch.distributed as distributed

from tests.helpers import Arrays, loader_of, numbers
from tests.trainers.data import budgeted, stream, varying
from tests.trainers.training import (
    Regressor,
    assert_resumes_from_everywhere,
    assert_scores_each_once,
    assert_the_loss_is_the_mean_over_tokens,
    trained,
    trainer_of,
)


def of_all_ranks(batches):
    gathered = [None, None]
    distributed.all_gather_object(gathered, batches)
    return sorted(value for rank in gathered for batch in rank for value in batch)


for tail in ("even", "pad", "uneven"):
    sharding = {"tail": tail}
    assert_scores_each_once(budgeted(sharding=sharding), 14)
    assert_scores_each_once(stream(sharding=sharding), 14)
    assert_scores_each_once(numbers(1, sharding=sharding), 1)  # one rank has nothing
    in_order = assert_scores_each_once(numbers(13, batch_size=4, sharding=sharding), 13)
    assert in_order.label_ids.tolist() == list(range(13))
    assert_the_loss_is_the_mean_over_tokens(loader={"max_tokens": 24}, sharding=sharding)

predicted = trainer_of().predict(budgeted(with_index=True))
assert predicted.label_ids.tolist() == list(range(14))

try:
    assert_scores_each_once(numbers(4, sharding={"type": "none"}), 4)
    raise AssertionError("Each sample was counted on both ranks.")
except ValueError as error:
    assert "8 rows of 4 samples" in str(error)  # noqa: PT017

run = assert_resumes_from_everywhere(varying, "varying", gradient_accumulation_steps=2)
assert len(of_all_ranks(run.model.seen)) == 3 * 14
run = assert_resumes_from_everywhere(stream, "stream", gradient_accumulation_steps=2, max_steps=4)
assert of_all_ranks(run.model.seen) == sorted(2 * list(range(14)))

# In the second step the second rank has only a repeat of the first sample, which must not count.
loader = loader_of(Arrays(value=[1, 2, 3]), batch_size=1)
settings = {"num_train_epochs": 1, "optim": "sgd", "max_grad_norm": 0}
filled = trained(loader, model=Regressor(noisy=False), **settings)
expected = (1 - 0.01 * (2 + 8) / 2) * (1 - 0.005 * (18 + 0) / 2)
assert abs(filled.model.weight.item() - expected) < 1e-6

print("All held.")
distributed.destroy_process_group()
