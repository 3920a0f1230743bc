// Parses each file that standard input names, and prints a line for each that is refused.

#include <fstream>
#include <iostream>
#include <sstream>

#include "syntax/parser.h"

int main() {  // NOLINT(bugprone-exception-escape)
  using namespace despina;
  for (std::string path; std::getline(std::cin, path);) {
    std::stringstream text;
    text << std::ifstream(path).rdbuf();
    try {
      syntax::parse(std::make_shared<SourceFile>(SourceFile{path, text.str()}));
    } catch (const Error& error) {
      std::cout << path << '\t' << error.diagnostic().where.line << ": " << error.diagnostic().message << '\n';
    }
  }
}
