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
  // The family must outlive this.
  Subject(const Family& family, Description description, const v1::Environment& environment);

  const v1::Key& key() const { return key_; }
  const v1::Problem& problem() const { return key_.problem(); }
  const v1::Environment& environment() const { return key_.environment(); }
  const std::string& label() const { return label_; }
  bool empty() const { return empty_; }
  const FamilyCode& code() const { return family_->code(); }

  // The family's space without its ineligible strategies. The first is the default.
  std::vector<v1::Strategy> Space() const;

  // The plan demands the problem's alignments, and is deterministic if the problem asks for that.
  StatusOr<v1::Plan> Plan(const v1::Strategy& strategy) const;

  Reference MakeReference() const;

 private:
  const Family* family_;
  v1::Key key_;
  std::string label_;
  bool empty_;
};

// The families that a daemon serves. Thread-safe once the last has been added.
class Registry {
 public:
  void Add(std::unique_ptr<const Family> family);

  // Fails with kInvalidArgument, naming what is wrong with the request.
  StatusOr<Subject> Find(v1::Problem request, const v1::Environment& environment) const;

  HostFunctions AllHostFunctions() const;

 private:
  std::map<std::string, std::unique_ptr<const Family>> families_;
};

}  // namespace hone
