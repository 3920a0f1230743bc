#pragma once

#include <memory>
#include <optional>

#include "despina/device.h"
#include "despina/export.h"

namespace despina {

/// The end of the work that a GPU's stream has been given so far. It tells when a launch's memory may be released.
class DESPINA_API StreamMark {
 public:
  /// Nothing if the stream is being captured, since a graph may run at any later time.
  static std::optional<StreamMark> place(Device device, void* stream);

  /// Does not wait.
  bool isReached() const;

 private:
  std::shared_ptr<void> event_;
};

}  // namespace despina
