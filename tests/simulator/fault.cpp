#include "fault.h"

#include <cstdarg>
#include <cstdio>

namespace sim {
namespace {

std::string printList(const char* pattern, va_list arguments) {
  char text[4096];
  vsnprintf(text, sizeof text, pattern, arguments);
  return text;
}

}  // namespace

void fail(const char* pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  const std::string message = printList(pattern, arguments);
  va_end(arguments);
  throw Fault(message);
}

std::string printed(const char* pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  std::string text = printList(pattern, arguments);
  va_end(arguments);
  return text;
}

}  // namespace sim
