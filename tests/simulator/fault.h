#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace sim {

/// The driver's result codes that the simulator gives.
enum class Status : int32_t {  // NOLINT(performance-enum-size): the driver's ABI
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  InvalidDevice = 101,
  InvalidImage = 200,
  InvalidContext = 201,
  InvalidPtx = 218,
  InvalidHandle = 400,
  NotFound = 500,
  NotReady = 600,
  OutOfResources = 701,
  Assert = 710,
  LaunchFailed = 719,
  CooperativeLaunchTooLarge = 720,
  CaptureUnsupported = 900,
};

/// Something that hardware would refuse, or would get wrong only now and then.
struct Fault : std::runtime_error {
  explicit Fault(const std::string& message, Status status = Status::LaunchFailed)
      : std::runtime_error(message), status(status) {}
  Status status;
};

[[noreturn]] __attribute__((format(printf, 1, 2))) void fail(const char* pattern, ...);
__attribute__((format(printf, 1, 2))) std::string printed(const char* pattern, ...);

}  // namespace sim
