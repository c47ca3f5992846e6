#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tuning/family/family.h"

namespace hone {

// One problem in one environment, with its family and its key. It asks the family for spaces, plans
// and references, and applies the rules that all families share. It is cheap to copy.
class ProblemInstance {
 public:
  ProblemInstance(std::shared_ptr<const Family> family, Description description,
                  const v1::Environment& environment, v1::TimingMode mode,
                  v1::Objective objective = v1::OBJECTIVE_TIME);

  // Fails with kInvalidArgument, naming what is wrong with the request.
  static StatusOr<ProblemInstance> Of(std::shared_ptr<const Family> family, v1::Problem request,
                                      const v1::Environment& environment, v1::TimingMode mode,
                                      v1::Objective objective);

  const v1::Key& key() const { return facts_->key; }
  const v1::Problem& problem() const { return key().problem(); }
  const v1::Environment& environment() const { return key().environment(); }
  const std::string& label() const { return description().label; }
  bool empty() const { return description().empty; }
  const std::string& form() const { return description().form; }
  const std::vector<int64_t>& sizes() const { return description().sizes; }
  const Cost& cost() const { return description().cost; }
  const Joining& joining() const { return description().joining; }
  bool reducible() const { return description().reducible; }
  const std::map<std::string, std::string>& scalars() const { return description().scalars; }
  const FamilyCode& code() const { return family_->code(); }
  const std::shared_ptr<const Family>& family() const { return family_; }

  // How many rows it can be cut into, as parts.h does it; zero if it cannot be.
  int64_t Rows() const;

  // The family's eligible strategies, or those of a few. This must outlive the result.
  Space MakeSpace(const std::vector<v1::Strategy>& only = {},
                  Breadth breadth = Breadth::kLikely) const;

  // The first of them that is `usable`.
  using Usable = std::function<bool(const v1::Strategy&, const v1::Plan&)>;
  std::optional<v1::Strategy> BestGuess(const Usable& usable) const;

  // The plan demands the problem's alignments, and is deterministic if the problem asks for that.
  StatusOr<v1::Plan> Plan(const v1::Strategy& strategy) const;

  // If the f64 outputs would take more than `slab_bytes`, and the problem can be cut, the plan is
  // for a slab of rows. The default is small beside a card's memory, and still fills its SMs.
  static constexpr int64_t kSlabBytes = 256 << 20;
  Reference MakeReference(int64_t slab_bytes = kSlabBytes) const;

  // What the device was measured to do. This orders the guesses, and is no part of the key.
  void SetCeilings(v1::Ceilings ceilings) { ceilings_ = std::move(ceilings); }

  // Moves it to a user's namespace.
  void SetOwner(const std::string& owner);

  // Writes into a verdict which problem it is about.
  void Stamp(v1::Verdict& verdict) const;

 private:
  friend class Registry;

  struct Facts {
    Description description;  // Its problem has moved to the key.
    v1::Key key;
  };

  const Description& description() const { return facts_->description; }
  Facts& OwnFacts();  // No copy shares them.

  std::shared_ptr<const Family> family_;
  std::shared_ptr<Facts> facts_;
  v1::Ceilings ceilings_;
};

// The families that a daemon serves. Thread-safe once the last has been added.
class Registry {
 public:
  // Makes the family that a caller's definition describes.
  using Definer = std::function<StatusOr<std::shared_ptr<const Family>>(v1::Definition)>;

  explicit Registry(Definer definer) : definer_(std::move(definer)) {}

  void Add(std::unique_ptr<const Family> family);
  const Definer& definer() const { return definer_; }

  // As ProblemInstance::Of, with the family of the request's operation; on a machine, with its
  // placements.
  StatusOr<ProblemInstance> Find(v1::Problem request, const v1::Environment& environment,
                                 v1::TimingMode mode = v1::TIMING_MODE_COLD,
                                 v1::Objective objective = v1::OBJECTIVE_TIME) const;

  // Some `rows` of an instance that Find has given, or with zero all of it, on another device.
  StatusOr<ProblemInstance> Part(const ProblemInstance& whole, int64_t rows,
                                 const v1::Environment& environment) const;

  HostFunctions AllHostFunctions() const;

 private:
  Definer definer_;
  std::map<std::string, std::shared_ptr<const Family>> families_;
};

}  // namespace hone
