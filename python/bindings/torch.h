#pragma once

#include <optional>

#include "despina/argument.h"
#include "helpers.h"

// PyTorch, read through the stable C interface that its libraries export, without linking to them.

namespace despina::python {

/// For an instance of torch.Tensor. Nothing if its memory does not plainly hold its elements, or if this way does not
/// work for this version of PyTorch.
std::optional<Pointer> readTorchTensor(nb::handle tensor);

/// Nothing until a tensor has been read, or if PyTorch was not built for that vendor's GPUs.
std::optional<void*> currentTorchStream(Device gpu);

}  // namespace despina::python
