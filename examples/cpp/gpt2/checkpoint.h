// A folder as the Hugging Face hub has it: config.json, model.safetensors and perhaps tokenizer.json.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "json.h"

/// Throws std::runtime_error for what is missing or wrong.
class Checkpoint {
 public:
  explicit Checkpoint(std::filesystem::path folder);

  /// The first size of a tensor. Its name is as published, such as "h.0.attn.c_attn.weight".
  size_t rowsOf(const std::string& name) const;
  std::vector<float> read(const std::string& name, const std::vector<size_t>& shape) const;

  /// The bytes that each token stands for.
  std::vector<std::string> readVocabulary() const;

  size_t layers = 0;
  size_t heads = 0;
  size_t width = 0;
  double epsilon = 0;

 private:
  std::string readFile(const char* name, size_t start = 0, size_t size = std::string::npos) const;
  const Json& entryOf(const std::string& name) const;

  std::filesystem::path folder_;
  Json entries_;
  size_t dataStart_ = 0;
};
