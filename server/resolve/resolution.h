#pragma once

#include <memory>

#include "storage/record.h"
#include "tuning/search/prediction.h"

namespace hone::server {

// What a query has resolved to: a verdict, a prediction or the default. An answer is made from it.
struct Resolution {
  storage::VerdictPtr verdict;  // Null for a prediction, or the default.
  v1::Source source;
  std::shared_ptr<const Prediction> prediction = {};

  static Resolution Default() { return {nullptr, v1::SOURCE_DEFAULT}; }

  // Whether the verdict was measured on the very problem that is asked.
  bool exact() const { return source == v1::SOURCE_CACHE || source == v1::SOURCE_TUNED; }
};

}  // namespace hone::server
