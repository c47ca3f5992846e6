#include "tuning/family/offer.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <ranges>

#include "base/hash.h"
#include "base/numbers.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/text.h"

namespace hone {
namespace {

constexpr size_t kMaxTextBytes = 512;
constexpr size_t kMaxStrategyBytes = 16384;
constexpr int kMaxWords = 256;  // Attributes of a key, or parameters of a strategy.
constexpr int kMaxTables = 4096;
constexpr int64_t kMaxOffered = 1 << 17;

int RowsOf(const v1::Candidates& table) {
  return table.parameters().empty() ? 1 : table.values_size() / table.parameters_size();
}

Status CheckText(std::string_view what, const std::string& text) {
  if (!text.empty() && text.size() <= kMaxTextBytes &&
      std::ranges::all_of(text, absl::ascii_isprint))
    return OkStatus();
  return BadInput("{} must be 1 to {} printable ASCII characters", what, kMaxTextBytes);
}

Status CheckOffer(const v1::Offer& offer) {
  const v1::Problem& problem = offer.query().problem();
  HONE_RETURN_IF_ERROR(CheckText("an offer's name", problem.operation()));
  HONE_RETURN_IF_ERROR(CheckText("an offer's checksum", offer.checksum()));
  if (offer.occasion().size() > kMaxTextBytes || offer.passed().ByteSizeLong() > kMaxStrategyBytes)
    return BadInput("an offer's occasion, or the strategy that has passed, is too long");
  if (!problem.inputs().empty() || !problem.outputs().empty() ||
      problem.attributes_size() > kMaxWords)
    return BadInput("an offer's key has no tensors, and at most {} attributes", kMaxWords);
  for (const auto& [name, value] : problem.attributes()) {
    HONE_RETURN_IF_ERROR(CheckText("the name of a key's attribute", name));
    HONE_RETURN_IF_ERROR(CheckText("the value of a key's attribute", value));
  }

  int64_t rows = 0;
  for (const v1::Candidates& table : offer.candidates()) {
    HONE_RETURN_IF_ERROR(CheckText("a candidate's name", table.name()));
    for (const std::string& name : table.parameters())
      HONE_RETURN_IF_ERROR(CheckText("a parameter's name", name));
    if (table.parameters_size() > kMaxWords || RowsOf(table) == 0 ||
        RowsOf(table) * table.parameters_size() != table.values_size())
      return BadInput("the table of '{}' needs whole rows of at most {} values", table.name(),
                      kMaxWords);
    rows += RowsOf(table);
  }
  if (offer.candidates_size() > kMaxTables || rows > kMaxOffered)
    return BadInput("an offer has at most {} names and {} strategies", kMaxTables, kMaxOffered);
  return OkStatus();
}

void FillFrom(const v1::Offer& offer, Space& first) {
  std::map<int, std::vector<const v1::Candidates*>> tiers;
  for (const v1::Candidates& table : offer.candidates()) tiers[table.tier()].push_back(&table);
  for (const auto& tables : std::views::values(tiers)) {
    Space& space = first.size() == 0 ? first : first.AddReserve();
    for (const v1::Candidates* table : tables) {
      Guess guess{MakeStrategy(v1::STRATEGY_KIND_CUSTOM, table->name())};
      for (int row = 0, next = 0; row < RowsOf(*table); ++row) {
        for (const std::string& name : table->parameters())
          (*guess.strategy.mutable_parameters())[name] = table->values(next++);
        space.Add(guess);
      }
    }
  }
}

class OfferedFamily final : public Family {
 public:
  explicit OfferedFamily(v1::Offer offer) : offer_(std::move(offer)) {
    code_.operation = offer_.query().problem().operation();
    code_.checksum = offer_.checksum();
    code_.measured_by = kMeasuredByClient;
  }

  const FamilyCode& code() const override { return code_; }

  // The key's whole numbers count as sizes, so that what won nearby is tried first.
  StatusOr<Description> Describe(const v1::Problem& request) const override {
    Description description{.problem = request,
                            .label = request.operation() + PairsText(request.attributes())};
    for (const auto& [name, value] :
         std::map(request.attributes().begin(), request.attributes().end())) {
      const StatusOr<int64_t> size = ParseCount(value);
      if (size.ok()) description.sizes.push_back(*size);
      description.form += fmt::format("{}={} ", name, size.ok() ? "" : value);
    }
    return description;
  }

  void Fill(const v1::Problem&, const v1::Environment&, Space& space) const override {
    FillFrom(offer_, space);
  }

  StatusOr<v1::Plan> Plan(const v1::Problem&, const v1::Environment&,
                          const v1::Strategy&) const override {
    return v1::Plan();
  }

  Reference MakeReference(const v1::Problem&, const v1::Environment&) const override { return {}; }

 private:
  v1::Offer offer_;
  FamilyCode code_;
};

}  // namespace

Space SpaceOf(const v1::Offer& offer) {
  Space space;
  FillFrom(offer, space);
  return space;
}

StatusOr<ProblemInstance> InstanceOf(v1::Offer offer, const v1::Environment& environment) {
  HONE_RETURN_IF_ERROR(CheckOffer(offer));
  const v1::Query query = offer.query();
  auto family = std::make_shared<const OfferedFamily>(std::move(offer));
  HONE_ASSIGN_OR_RETURN(Description description, family->Describe(query.problem()));
  return ProblemInstance(std::move(family), std::move(description), environment,
                         std::max(query.timing_mode(), v1::TIMING_MODE_COLD));
}

std::string Printable(std::string_view text) {
  std::string printable;
  for (const unsigned char byte : text)
    printable += absl::ascii_isprint(byte) ? std::string(1, static_cast<char>(byte))
                                           : fmt::format("\\x{:02x}", byte);
  if (printable.size() <= kMaxTextBytes) return printable;
  return fmt::format("{:.{}}...{}", printable, kMaxTextBytes - 64, Hash(printable));
}

}  // namespace hone
