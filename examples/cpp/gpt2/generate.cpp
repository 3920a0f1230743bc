// Continues a text with GPT-2, from exported kernels: with no Python, no Despina and no CUDA toolkit.

#include <algorithm>
#include <charconv>
#include <chrono>
#include <iostream>
#include <random>
#include <stdexcept>

#include "model.h"

namespace {

constexpr const char* kUsage = R"(usage: generate FOLDER TOKEN... [option...]

  FOLDER           has config.json and model.safetensors, and for text tokenizer.json
  TOKEN...         the prompt, as token ids
  --tokens N       the most to add (100)
  --temperature T  0 always takes the likeliest token (0.7)
  --seed N         gives the same text again
  --ids            prints all the new tokens as ids, in place of text
  --cuda           runs on the first GPU
  --graphs         does so too, and replays a CUDA graph for each token)";

template <typename T>
T numberIn(std::string_view text) {
  T number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || !(number >= 0))
    throw std::invalid_argument("'" + std::string(text) + "' is not an option, or a number that fits\n" + kUsage);
  return number;
}

struct Options {
  std::string folder;
  std::vector<int32_t> prompt;
  size_t tokens = 100;
  double temperature = 0.7;
  int32_t seed = static_cast<int32_t>(std::random_device()() >> 1);
  bool printsIds = false;
  bool usesGpu = false;
  bool usesGraphs = false;

  explicit Options(const std::vector<std::string_view>& words) {
    if (words.size() < 2) throw std::invalid_argument(kUsage);
    folder = words[0];
    for (size_t i = 1; i < words.size(); ++i) {
      const auto value = [&] { return ++i < words.size() ? words[i] : ""; };
      if (words[i] == "--tokens") {
        tokens = numberIn<uint32_t>(value());
      } else if (words[i] == "--temperature") {
        temperature = numberIn<double>(value());
      } else if (words[i] == "--seed") {
        seed = numberIn<int32_t>(value());
      } else if (words[i] == "--ids") {
        printsIds = true;
      } else if (words[i] == "--cuda" || words[i] == "--graphs") {
        usesGpu = true;
        usesGraphs |= words[i] == "--graphs";
      } else {
        prompt.push_back(numberIn<int32_t>(words[i]));
      }
    }
  }
};

void run(const Options& options) {
  const Checkpoint checkpoint(options.folder);
  const std::vector<std::string> vocabulary =
      options.printsIds ? std::vector<std::string>() : checkpoint.readVocabulary();
  Device device(options.usesGpu);
  Gpt2 model(checkpoint, device, options.temperature, options.seed);
  if (options.usesGraphs) model.recordGraph();
  // This loads the kernels, before the clock starts.
  model.generate(options.prompt, std::min<size_t>(2, options.tokens), [](int32_t) { return true; });

  for (const int32_t token : options.prompt) std::cout << (options.printsIds ? "" : vocabulary.at(token));
  int count = 0;
  const auto start = std::chrono::steady_clock::now();
  model.generate(options.prompt, options.tokens, [&](int32_t token) {
    ++count;
    if (options.printsIds) return static_cast<bool>(std::cout << token << ' ');
    return vocabulary.at(token) != "<|endoftext|>" && std::cout << vocabulary[token] << std::flush;
  });
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  std::cout << std::endl;
  std::cerr << '\n' << count << " tokens at " << count / seconds.count() << " a second\n";
}

}  // namespace

int main(int count, char** words) try {
  run(Options({words + 1, words + count}));
} catch (const std::exception& error) {
  std::cerr << "generate: " << error.what() << '\n';
  return 1;
}
