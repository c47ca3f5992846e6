#pragma once

#include <functional>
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
          const v1::Environment& environment, v1::TimingMode mode,
          v1::Objective objective = v1::OBJECTIVE_TIME);

  // Fails with kInvalidArgument, naming what is wrong with the request.
  static StatusOr<Subject> Of(std::shared_ptr<const Family> family, v1::Problem request,
                              const v1::Environment& environment, v1::TimingMode mode,
                              v1::Objective objective);

  const v1::Key& key() const { return key_; }
  const v1::Problem& problem() const { return key_.problem(); }
  const v1::Environment& environment() const { return key_.environment(); }
  const std::string& label() const { return description_.label; }
  bool empty() const { return description_.empty; }
  const std::string& form() const { return description_.form; }
  const std::vector<int64_t>& sizes() const { return description_.sizes; }
  const Cost& cost() const { return description_.cost; }
  const Joining& joining() const { return description_.joining; }
  const std::map<std::string, std::string>& scalars() const { return description_.scalars; }
  const FamilyCode& code() const { return family_->code(); }
  const std::shared_ptr<const Family>& family() const { return family_; }

  // The family's eligible strategies. This must outlive the result.
  Space MakeSpace() const;

  // The first of them whose plan is `usable`.
  std::optional<v1::Strategy> BestGuess(const std::function<bool(const v1::Plan&)>& usable) const;

  // The plan demands the problem's alignments, and is deterministic if the problem asks for that.
  StatusOr<v1::Plan> Plan(const v1::Strategy& strategy) const;

  Reference MakeReference() const;

  // Moves it to a user's namespace.
  void SetOwner(const std::string& owner);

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
  // Makes the family that a caller's definition describes.
  using Definer = std::function<StatusOr<std::shared_ptr<const Family>>(v1::Definition)>;

  explicit Registry(Definer definer) : definer_(std::move(definer)) {}

  void Add(std::unique_ptr<const Family> family);
  const Definer& definer() const { return definer_; }

  // As Subject::Of, with the family of the request's operation.
  StatusOr<Subject> Find(v1::Problem request, const v1::Environment& environment,
                         v1::TimingMode mode = v1::TIMING_MODE_COLD,
                         v1::Objective objective = v1::OBJECTIVE_TIME) const;

  HostFunctions AllHostFunctions() const;

 private:
  Definer definer_;
  std::map<std::string, std::shared_ptr<const Family>> families_;
};

}  // namespace hone
