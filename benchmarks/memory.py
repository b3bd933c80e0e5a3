"""The limit on a command's peak memory, summed over its processes."""

import torch

# The budget is 1 GB with PyTorch's CPU build. A CUDA build loads NVIDIA's libraries into each
# process, even with no GPU. In two processes they take 500 MB, and 100 MB more while they unload.
MAX_MEGABYTES = 1600 if torch.version.cuda else 1000
