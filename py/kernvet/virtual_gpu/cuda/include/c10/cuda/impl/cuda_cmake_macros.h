// PyTorch's CPU build has the CUDA headers but for this generated one, which matters only on Windows.
#pragma once
