#include "tuning/problem/text.h"

#include <array>

#include "base/hash.h"
#include "tuning/problem/names.h"
#include "tuning/problem/numerics.h"
#include "tuning/problem/tensor.h"

namespace hone {

std::string StrategyText(const v1::Strategy& strategy) {
  return strategy.name() + PairsText(strategy.parameters()) + PairsText(strategy.words());
}

std::string ProblemText(const v1::Problem& problem) {
  std::string text = problem.operation() + PairsText(problem.attributes());
  text.reserve(128);
  for (const v1::Tensor& tensor : problem.inputs()) (text += ' ') += TensorText(tensor);
  text += " ->";
  for (const v1::Tensor& tensor : problem.outputs()) (text += ' ') += TensorText(tensor);
  return text += NumericsText(problem.numerics());
}

v1::Key MakeKey(v1::Problem problem, const v1::Environment& environment,
                const std::string& candidates, v1::TimingMode mode, const std::string& measured_by,
                v1::Objective objective) {
  v1::Key key;
  *key.mutable_problem() = std::move(problem);
  *key.mutable_environment() = environment;
  key.set_objective(objective);
  key.set_timing_mode(mode);
  key.set_candidates(candidates);
  key.set_measured_by(measured_by);
  key.set_id(IdOf(key));
  return key;
}

std::string IdOf(const v1::Key& key) {
  return Hash(ProblemText(key.problem()) + '\n' + SettingText(key));
}

std::string SettingText(const v1::Key& key) {
  const v1::Environment& environment = key.environment();
  return fmt::format("{} {} processors={} capability={}{}\n{} {} {} {} {}",
                     NameOf(environment.kind()), environment.model(), environment.processors(),
                     environment.compute_capability(), PairsText(environment.versions()),
                     NameOf(key.objective()), NameOf(key.timing_mode()), key.candidates(),
                     key.measured_by(), key.owner());
}

std::string Changes(const v1::Key& before, const v1::Key& now) {
  std::map<std::string, std::array<std::string, 2>> facts;
  for (const int side : {0, 1}) {
    const v1::Key& key = side == 0 ? before : now;
    facts["device"][side] = key.environment().model();
    facts["processors"][side] = std::to_string(key.environment().processors());
    facts["measurer"][side] = key.measured_by();
    facts["objective"][side] = NameOf(key.objective());
    facts["timing mode"][side] = NameOf(key.timing_mode());
    facts["candidates' checksum"][side] = key.candidates().substr(0, 8);
    for (const auto& [name, version] : key.environment().versions()) facts[name][side] = version;
  }
  std::string changes;
  for (const auto& [name, values] : facts) {
    if (values[0] == values[1]) continue;
    changes +=
        fmt::format("{}{}: {}, now {}", changes.empty() ? "" : "; ", name,
                    values[0].empty() ? "none" : values[0], values[1].empty() ? "none" : values[1]);
  }
  return changes;
}

v1::Key UnderDriverOf(v1::Key key, const v1::Key& other) {
  const auto driver = other.environment().versions().find("driver");
  if (driver == other.environment().versions().end()) return key;
  (*key.mutable_environment()->mutable_versions())["driver"] = driver->second;
  key.set_id(IdOf(key));
  return key;
}

std::string Harmless(std::string_view text) {
  std::string safe;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    // In UTF-8, the second set of control characters is C2 80 to C2 9F.
    const bool second_set = byte == 0xc2 && i + 1 < text.size() && (text[i + 1] & 0xe0) == 0x80;
    if (second_set || byte < ' ' || byte == 0x7f) {
      safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[second_set ? ++i : i]));
    } else {
      safe += text[i];
    }
  }
  return safe;
}

std::string HarmlessLines(std::string_view text, std::string_view indent) {
  std::string safe;
  for (size_t end; (end = text.find_first_of("\t\n")) != std::string_view::npos;) {
    (safe += Harmless(text.substr(0, end))) += text[end];
    if (text[end] == '\n') safe += indent;
    text.remove_prefix(end + 1);
  }
  return safe + Harmless(text);
}

}  // namespace hone
