#pragma once

#include <cstddef>
#include <deque>
#include <utility>

namespace despina {

/// A side table keyed by a dense typed id. It grows on demand, and growth keeps references valid.
template <typename Id, typename T>
class IdMap {
 public:
  IdMap() = default;
  explicit IdMap(T absent) : absent_(std::move(absent)) {}

  T& operator[](Id id) {
    const auto index = static_cast<size_t>(id);
    if (index >= items_.size()) items_.resize(index + 1, absent_);
    return items_[index];
  }

  const T& operator[](Id id) const {
    const auto index = static_cast<size_t>(id);
    return index < items_.size() ? items_[index] : absent_;
  }

  Id add(T item) {
    items_.push_back(std::move(item));
    return static_cast<Id>(items_.size() - 1);
  }

  size_t size() const { return items_.size(); }

 private:
  std::deque<T> items_;
  T absent_{};
};

}  // namespace despina
