"""A sampler whose length has an effect. The job asks for it only before the third epoch."""

from stage import pause
from torch.utils.data import DataLoader

import rankwatch


class Growing:
    size, asked = 5, 0

    def __iter__(self):
        return iter(range(self.size))

    def __len__(self):
        self.asked += 1
        return self.size


rankwatch.watch()
loader = DataLoader(range(10), sampler=Growing())
for epoch in range(3):
    loader.sampler.size += 2 * (epoch == 2)
    for index, _ in zip(range(len(loader) if epoch == 2 else 99), loader, strict=False):
        if index == 0:
            pause(f"epoch {epoch}")
assert loader.sampler.asked == 1
