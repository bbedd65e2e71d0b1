"""One pass through a small network. The benchmark adds a CPU wheel of PyTorch, since the default build is gigabytes."""

import torch


def main() -> None:
    network = torch.nn.Sequential(torch.nn.Linear(8, 4), torch.nn.ReLU())
    print(tuple(network(torch.ones(2, 8)).shape))
