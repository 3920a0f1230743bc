#include "model.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <stdexcept>

#include "gpt2_kernels.hpp"

namespace kernels = gpt2_kernels;

Gpt2::Gpt2(const Checkpoint& checkpoint, Device& device, double temperature, int32_t seed)
    : device_(device),
      heads_(checkpoint.heads),
      width_(checkpoint.width),
      vocabulary_(checkpoint.rowsOf("wte.weight")),
      context_(checkpoint.rowsOf("wpe.weight")),
      epsilon_(checkpoint.epsilon),
      temperature_(temperature),
      seed_(seed),
      tokenTable_(upload(checkpoint.read("wte.weight", {vocabulary_, width_}))),
      positionTable_(upload(checkpoint.read("wpe.weight", {context_, width_}))),
      finalNorm_(readNorm(checkpoint, "ln_f")) {
  size_t widest = 0;
  for (size_t layer = 0; layer < checkpoint.layers; ++layer) {
    const std::string prefix = "h." + std::to_string(layer) + ".";
    const size_t inner = checkpoint.rowsOf(prefix + "mlp.c_fc.bias");
    blocks_.push_back(
        {readNorm(checkpoint, prefix + "ln_1"), readLinear(checkpoint, prefix + "attn.c_attn", width_, 3 * width_),
         readLinear(checkpoint, prefix + "attn.c_proj", width_, width_), readNorm(checkpoint, prefix + "ln_2"),
         readLinear(checkpoint, prefix + "mlp.c_fc", width_, inner),
         readLinear(checkpoint, prefix + "mlp.c_proj", inner, width_), device.allocate<float>(context_ * 3 * width_)});
    widest = std::max(widest, inner);
  }
  stream_ = device.allocate<float>(context_ * width_);
  scratch_ = device.allocate<float>(context_ * width_);
  wide_ = device.allocate<float>(context_ * widest);
  logits_ = device.allocate<float>(vocabulary_);
  tokens_ = device.allocate<int32_t>(context_ + 1);
  length_ = device.allocate<int32_t>(1);
}

Gpt2::Floats Gpt2::upload(const std::vector<float>& values) {
  return device_.write(device_.allocate<float>(values.size()), values);
}

Gpt2::Affine Gpt2::readNorm(const Checkpoint& checkpoint, const std::string& name) {
  return {upload(checkpoint.read(name + ".weight", {width_})), upload(checkpoint.read(name + ".bias", {width_}))};
}

/// A matrix is published as [in, out]. Transposed, the weights of each output lie side by side.
Gpt2::Affine Gpt2::readLinear(const Checkpoint& checkpoint, const std::string& name, size_t inputs, size_t outputs) {
  const std::vector<float> published = checkpoint.read(name + ".weight", {inputs, outputs});
  std::vector<float> weight(published.size());
  for (size_t out = 0; out < outputs; ++out) {
    for (size_t in = 0; in < inputs; ++in) weight[out * inputs + in] = published[in * outputs + out];
  }
  return {upload(weight), upload(checkpoint.read(name + ".bias", {outputs})), outputs};
}

void Gpt2::generate(const std::vector<int32_t>& prompt, size_t count, const std::function<bool(int32_t)>& take) {
  const auto isToken = [&](int32_t token) { return token >= 0 && static_cast<size_t>(token) < vocabulary_; };
  if (prompt.empty() || !std::ranges::all_of(prompt, isToken))
    throw std::runtime_error("a prompt is one or more tokens from 0 to " + std::to_string(vocabulary_ - 1));
  if (prompt.size() + count > context_ + 1)
    throw std::runtime_error("the tokens do not fit the model's context of " + std::to_string(context_));
  device_.write(tokens_, prompt);
  device_.write(length_, {static_cast<int32_t>(prompt.size())});
  for (size_t done = 0; done < count; ++done) {
    done > 0 && graph_ ? graph_() : extend(done > 0 ? 1 : prompt.size());
    if (!take(device_.read(&tokens_[prompt.size() + done]))) return;
  }
}

void Gpt2::recordGraph() {
  generate({0}, 1, [](int32_t) { return true; });  // so that all the code is loaded before the capture
  graph_ = device_.record([&] { extend(1); });
}

void Gpt2::extend(size_t count) {
  const despina_device place = device_.place();
  const size_t depth = width_ / heads_;
  kernels::embed(place, count, tokens_, length_, tokenTable_, positionTable_, stream_, width_, std::bit_ceil(width_));
  for (const Block& block : blocks_) {
    normalize(count, stream_, block.attentionNorm, scratch_);
    linear(count, scratch_, block.toQkv, block.cache, nullptr, true);
    kernels::attend(place, {count, heads_}, block.cache, length_, scratch_, std::pow(depth, -0.5), depth, 128);
    linear(count, scratch_, block.fromHeads, stream_, "add");

    normalize(count, stream_, block.mlpNorm, scratch_);
    linear(count, scratch_, block.widen, wide_, "gelu");
    linear(count, wide_, block.narrow, stream_, "add");
  }
  normalize(1, stream_.subspan((count - 1) * width_), finalNorm_, scratch_);
  linear(1, scratch_, {tokenTable_, {}, vocabulary_}, logits_);
  kernels::choose(place, 1, logits_, tokens_, length_, vocabulary_, temperature_, seed_, 8192);
}

void Gpt2::normalize(size_t rows, Floats x, const Affine& layer, Floats out) {
  kernels::layer_norm(device_.place(), rows, x, layer.weight, layer.bias, out, width_, epsilon_, std::bit_ceil(width_));
}

/// The export has translated the grids of these two.
void Gpt2::linear(size_t rows, Floats x, const Affine& layer, Floats out, const char* then, bool appends) {
  const size_t n = layer.outputs;
  const size_t k = layer.weight.size() / n;
  const kernels::Input bias = layer.bias.empty() ? kernels::Input(nullptr) : layer.bias;
  if (rows > 1) return kernels::matmul(device_.place(), x, layer.weight, bias, out, rows, n, k, then, 64, 64, 32);
  const kernels::Input length = appends ? length_ : kernels::Input(nullptr);
  kernels::matvec(device_.place(), x, layer.weight, bias, out, length, n, k, then, 4, std::bit_ceil(k));
}
