#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "despina/device.h"

// Keeps instructions that have only been simulated from a GPU on which they have not passed the self-test. A wrong one
// may hang the GPU or spoil its context, so the test runs in a child process: the probe.

namespace despina::runtime {

/// The probe prints a line that starts with each of the first two, as it begins a kernel and as one goes wrong. The
/// third comes last, before `describeGpu`.
inline constexpr std::string_view kProbeBegins = "begins ";
inline constexpr std::string_view kProbeFails = "fails ";
inline constexpr std::string_view kProbePasses = "passes on ";
/// It prints this when what stopped it is no fault of the code, such as a GPU that is full.
inline constexpr std::string_view kProbeGivesUp = "gives up ";

inline constexpr const char* kUnprovenSetting = "DESPINA_UNPROVEN_INSTRUCTIONS";

/// The chip and the driver, by which a verdict is remembered.
std::string describeGpu(Device gpu);

/// AMD's code has nothing to fall back on. Throws the Error "selftest-failed" unless it is trusted.
void requirePassedSelfTest(Device gpu);

/// Whether code for one of NVIDIA's GPUs may use all that it has. The first call may run the probe, and warns if that
/// fails.
bool trustsUnprovenInstructions(Device gpu);
/// The same for code that others will launch, as the first GPU of that architecture decides. Nothing if there is none.
std::optional<bool> trustsUnprovenInstructions(int architecture);

/// Runs the probe whatever is remembered, and says what came of it. Empty for a GPU that has nothing unproven.
std::string renewVerdict(Device gpu);

}  // namespace despina::runtime
