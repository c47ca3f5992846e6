#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tuning/family.h"

namespace hone {

// A problem on a kind of device: the family's answers, with the rules that all families share.
class Subject {
 public:
  Subject(std::shared_ptr<const Family> family, Description description,
          const v1::Environment& environment, v1::TimingMode mode);

  const v1::Key& key() const { return key_; }
  const v1::Problem& problem() const { return key_.problem(); }
  const v1::Environment& environment() const { return key_.environment(); }
  const std::string& label() const { return description_.label; }
  bool empty() const { return description_.empty; }
  const std::string& form() const { return description_.form; }
  const std::vector<int64_t>& sizes() const { return description_.sizes; }
  const Cost& cost() const { return description_.cost; }
  const FamilyCode& code() const { return family_->code(); }

  // The family's eligible strategies. This must outlive the result.
  Space MakeSpace() const;

  // The first of them whose plan is `usable`.
  std::optional<v1::Strategy> BestGuess(const std::function<bool(const v1::Plan&)>& usable) const;

  // The plan demands the problem's alignments, and is deterministic if the problem asks for that.
  StatusOr<v1::Plan> Plan(const v1::Strategy& strategy) const;

  Reference MakeReference() const;

  // Writes into a verdict which problem it is about.
  void Stamp(v1::Verdict& verdict) const;

 private:
  std::shared_ptr<const Family> family_;
  Description description_;  // Its problem has moved to the key.
  v1::Key key_;
};

// The families that a daemon serves. Thread-safe once the last has been added.
class Registry {
 public:
  void Add(std::unique_ptr<const Family> family);

  // Fails with kInvalidArgument, naming what is wrong with the request.
  StatusOr<Subject> Find(v1::Problem request, const v1::Environment& environment,
                         v1::TimingMode mode = v1::TIMING_MODE_COLD) const;

  HostFunctions AllHostFunctions() const;

 private:
  std::map<std::string, std::shared_ptr<const Family>> families_;
};

}  // namespace hone
