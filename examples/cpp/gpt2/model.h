// GPT-2 in float32, as examples/gpt2/model.py launches it.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "checkpoint.h"
#include "device.h"

class Gpt2 {
 public:
  /// At a temperature of 0 the likeliest token is always taken.
  Gpt2(const Checkpoint& checkpoint, Device& device, double temperature, int32_t seed);

  /// Gives `take` up to `count` tokens, each as soon as it is known, for as long as it says true.
  void generate(const std::vector<int32_t>& prompt, size_t count, const std::function<bool(int32_t)>& take);
  /// From now on, each token after the first costs one launch of a CUDA graph.
  void recordGraph();

 private:
  using Floats = std::span<float>;

  struct Affine {
    Floats weight;
    Floats bias;
    size_t outputs = 0;
  };

  struct Block {
    Affine attentionNorm, toQkv, fromHeads, mlpNorm, widen, narrow;
    Floats cache;  ///< the query, key and value of every position so far
  };

  Floats upload(const std::vector<float>& values);
  Affine readNorm(const Checkpoint& checkpoint, const std::string& name);
  Affine readLinear(const Checkpoint& checkpoint, const std::string& name, size_t inputs, size_t outputs);

  /// Takes in the last `count` tokens, which are either one or all, and appends another.
  void extend(size_t count);
  void normalize(size_t rows, Floats x, const Affine& layer, Floats out);
  void linear(size_t rows, Floats x, const Affine& layer, Floats out, const char* then = nullptr, bool appends = false);

  Device& device_;
  size_t heads_, width_, vocabulary_, context_;
  double epsilon_, temperature_;
  int32_t seed_;
  Floats tokenTable_, positionTable_;
  std::vector<Block> blocks_;
  Affine finalNorm_;
  Floats stream_, scratch_, wide_, logits_;
  std::span<int32_t> tokens_, length_;
  std::function<void()> graph_;
};
