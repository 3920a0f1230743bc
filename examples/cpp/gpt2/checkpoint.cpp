#include "checkpoint.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <stdexcept>

namespace {

constexpr const char* kWeights = "model.safetensors";

/// What the kernels take for granted. A setting that is left out has GPT-2's value.
constexpr std::pair<const char*, const char*> kRequired[] = {
    {"model_type", "gpt2"},          {"activation_function", "gelu_new"},
    {"scale_attn_weights", "true"},  {"scale_attn_by_inverse_layer_idx", "false"},
    {"tie_word_embeddings", "true"},
};

/// A vocabulary writes the visible bytes as the characters of those codes, and the others as 256 and on.
std::vector<char> bytesByCharacter() {
  std::vector<char> bytes(256);
  for (int byte = 0; byte < 256; ++byte) {
    bytes[byte] = static_cast<char>(byte);
    if (byte <= ' ' || (byte >= 127 && byte <= 160) || byte == 173) bytes.push_back(static_cast<char>(byte));
  }
  return bytes;
}

}  // namespace

Checkpoint::Checkpoint(std::filesystem::path folder) : folder_(std::move(folder)) {
  const Json config = Json::parse(readFile("config.json"));
  for (const auto& [setting, value] : kRequired) {
    if (const Json* found = config.find(setting); found && found->text != value)
      throw std::runtime_error("this is not a plain GPT-2: its " + std::string(setting) + " is " + found->text);
  }
  uint64_t headerBytes = 0;
  std::memcpy(&headerBytes, readFile(kWeights, 0, sizeof headerBytes).data(), sizeof headerBytes);
  entries_ = Json::parse(readFile(kWeights, sizeof headerBytes, headerBytes));
  dataStart_ = sizeof headerBytes + headerBytes;

  layers = config.at("n_layer").count();
  heads = config.at("n_head").count();
  width = rowsOf("ln_f.weight");
  epsilon = std::stod(config.at("layer_norm_epsilon").text);
  if (layers == 0 || heads == 0 || width % heads != 0) throw std::runtime_error("n_layer or n_head cannot be right");
}

std::string Checkpoint::readFile(const char* name, size_t start, size_t size) const {
  const std::filesystem::path path = folder_ / name;
  const size_t whole = std::filesystem::file_size(path);
  if (size == std::string::npos) size = whole;
  if (start > whole || size > whole - start) throw std::runtime_error(path.string() + " is cut short");
  std::string bytes(size, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.seekg(static_cast<std::streamoff>(start)).read(bytes.data(), std::ssize(bytes)))
    throw std::runtime_error("cannot read " + path.string());
  return bytes;
}

const Json& Checkpoint::entryOf(const std::string& name) const {
  const Json* prefixed = entries_.find("transformer." + name);
  return prefixed ? *prefixed : entries_.at(name);
}

size_t Checkpoint::rowsOf(const std::string& name) const { return entryOf(name).at("shape").items.at(0).count(); }

std::vector<float> Checkpoint::read(const std::string& name, const std::vector<size_t>& shape) const {
  const Json& entry = entryOf(name);
  if (entry.at("dtype").text != "F32") throw std::runtime_error(name + " is not stored as float32");
  if (!std::ranges::equal(entry.at("shape").items, shape, {}, &Json::count))
    throw std::runtime_error(name + " has the wrong shape");
  const std::vector<Json>& range = entry.at("data_offsets").items;
  const size_t start = range.at(0).count();
  const std::string bytes = readFile(kWeights, dataStart_ + start, range.at(1).count() - start);
  double expected = sizeof(float);
  for (const size_t size : shape) expected *= static_cast<double>(size);
  if (static_cast<double>(bytes.size()) != expected) throw std::runtime_error(name + " has the wrong size");
  std::vector<float> values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

std::vector<std::string> Checkpoint::readVocabulary() const {
  const Json tokenizer = Json::parse(readFile("tokenizer.json"));
  const Json& tokens = tokenizer.at("model").at("vocab");
  const std::vector<char> bytes = bytesByCharacter();
  std::vector<std::string> vocabulary(rowsOf("wte.weight"));
  for (size_t i = 0; i < tokens.keys.size(); ++i) {
    const std::string& written = tokens.keys[i];
    for (size_t at = 0; at < written.size(); ++at) {
      size_t character = static_cast<unsigned char>(written[at]);
      if (character >= 0x80) character = (character & 31) << 6 | (written[++at] & 63);  // two bytes of UTF-8
      vocabulary.at(tokens.items[i].count()) += bytes.at(character);
    }
  }
  return vocabulary;
}
