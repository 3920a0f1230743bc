// Loads Triton kernels from a Python file, and launches them.

#include <despina/despina.h>

#include <iostream>

#include "buffers.h"

int main() try {
  despina::LaunchOptions options;
#ifdef ON_GPU
  options.device = despina::Device::cuda(0);
#endif
  const int m = 100;
  const int n = 136;
  const int k = 200;
  const float* a = makeBuffer(m * k);
  const float* b = makeBuffer(k * n);
  float* weights = makeBuffer(m * k);
  float* product = makeBuffer(m * n);

  const auto softmax = despina::Kernel::fromFile(KERNELS, "softmax");
  softmax.launch({m}, {a, weights, k, {"BLOCK", 256}}, options);

  const despina::Autotuner matmul(
      despina::Kernel::fromFile(KERNELS, "matmul"),
      {{.constants = {{"BM", 64}, {"BN", 64}}}, {.constants = {{"BM", 128}, {"BN", 128}}, .numWarps = 8}},
      {"M", "N", "K"});
  const auto grid = [&](const despina::Config& config) {
    const auto tiles = [&](int size, const char* side) {
      return (size - 1) / static_cast<int>(config.constants.at(side)) + 1;
    };
    return despina::Grid{tiles(m, "BM"), tiles(n, "BN")};
  };
  matmul.launch(grid, {a, b, product, m, n, k}, options);

  return checkSoftmax(a, weights, m, k) + checkMatmul(a, b, product, m, n, k);
} catch (const despina::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
