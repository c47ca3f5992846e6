#include "client/formats/document.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

#include "tuning/expression/value.h"

namespace hone {
namespace {

using Kind = Item::Kind;

constexpr size_t kMaxDepth = 64;

std::string RealText(double real) { return expression::Value(real).Spelling(); }

Item FromToml(const toml::node& node) {
  Item item{.kind = Kind::kNumber, .line = static_cast<int>(node.source().begin.line)};
  if (const toml::table* table = node.as_table()) {
    item.kind = Kind::kTable;
    std::map<toml::source_position, Item> in_order;
    for (const auto& [key, value] : *table)
      (in_order[key.source().begin] = FromToml(value)).key = key.str();
    for (auto& [position, entry] : in_order) item.items.push_back(std::move(entry));
  } else if (const toml::array* list = node.as_array()) {
    item.kind = Kind::kList;
    for (const toml::node& element : *list) item.items.push_back(FromToml(element));
  } else if (node.is_boolean()) {
    item.kind = Kind::kBool;
    item.text = node.value_or(false) ? "True" : "False";
  } else if (node.is_number()) {
    item.text = node.is_integer() ? std::to_string(node.value_or(int64_t{0}))
                                  : RealText(node.value_or(0.0));
  } else {
    item.kind = Kind::kText;
    item.text = node.value_or(std::string("a date"));
  }
  return item;
}

// The parser tells no positions, but its stream does.
class JsonTree final : public nlohmann::json_sax<nlohmann::json> {
 public:
  JsonTree(const std::string& text, std::string name)
      : text_(text), stream_(text), name_(std::move(name)) {}

  StatusOr<Item> Parse() {
    nlohmann::json::sax_parse(stream_, this, nlohmann::json::input_format_t::json, true, true);
    HONE_RETURN_IF_ERROR(status_);
    return std::move(open_[0].items[0]);
  }

  bool null() override { return Add(Kind::kAbsent, ""); }
  bool boolean(bool truth) override { return Add(Kind::kBool, truth ? "True" : "False"); }
  bool number_integer(int64_t whole) override { return Add(Kind::kNumber, std::to_string(whole)); }
  bool number_unsigned(uint64_t whole) override {
    return Add(Kind::kNumber, std::to_string(whole));
  }
  bool number_float(double real, const std::string&) override {
    return Add(Kind::kNumber, RealText(real));
  }
  bool string(std::string& text) override { return Add(Kind::kText, text); }
  bool binary(binary_t&) override { return null(); }
  bool start_object(size_t) override { return Open(Kind::kTable); }
  bool start_array(size_t) override { return Open(Kind::kList); }
  bool end_object() override { return end_array(); }

  bool end_array() override {
    open_.rbegin()[1].items.push_back(std::move(open_.back()));
    open_.pop_back();
    return true;
  }

  bool key(std::string& name) override {
    key_ = name;
    return !open_.back()[name] || Fail(fmt::format("'{:.60}' is given twice", name));
  }

  bool parse_error(size_t, const std::string&, const nlohmann::detail::exception& error) override {
    const std::string_view message = error.what();
    return Fail(fmt::format("it is not JSON: {:.200}", message.substr(message.find(": ") + 2)));
  }

 private:
  // A number ends only at the character after it, which may be the line's end.
  int Line() {
    const auto read =
        static_cast<size_t>(stream_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in));
    for (; counted_ + 1 < read; ++counted_) line_ += text_[counted_] == '\n' ? 1 : 0;
    return line_;
  }

  bool Add(Kind kind, std::string text) {
    open_.back().items.push_back({kind, Line(), std::exchange(key_, {}), std::move(text)});
    return true;
  }

  bool Open(Kind kind) {
    open_.push_back({kind, Line(), std::exchange(key_, {})});
    return open_.size() <= kMaxDepth || Fail("it nests too deeply");
  }

  bool Fail(const std::string& cause) {
    status_ = BadInput("{}:{}: {}", name_, Line(), cause);
    return false;
  }

  const std::string& text_;
  std::istringstream stream_;
  const std::string name_;
  size_t counted_ = 0;
  int line_ = 1;
  std::string key_;
  std::vector<Item> open_{1};  // The first holds the root.
  Status status_;
};

}  // namespace

const Item& Item::operator[](std::string_view name) const {
  static const auto* const kAbsent = new Item();
  const auto found = std::ranges::find(items, name, &Item::key);
  return found == items.end() ? *kAbsent : *found;
}

std::span<const Item> Item::each() const {
  return kind == Kind::kList ? std::span(items) : std::span(this, *this ? 1 : 0);
}

std::string Item::Literal() const {
  if (kind == Kind::kText)
    return fmt::format("{0}{1}{0}", text.find('\'') == std::string::npos ? '\'' : '"', text);
  if (kind != Kind::kList) return text;
  std::vector<std::string> literals;
  std::ranges::transform(items, std::back_inserter(literals), &Item::Literal);
  return fmt::format("[{}]", fmt::join(literals, ", "));
}

StatusOr<Item> ParseToml(const std::string& text, const std::string& name) {
  try {
    return FromToml(toml::parse(text));
  } catch (const toml::parse_error& error) {
    return BadInput("{}:{}: {}", name, error.source().begin.line, error.description());
  }
}

StatusOr<Item> ParseJson(const std::string& text, const std::string& name) {
  return JsonTree(text, name).Parse();
}

}  // namespace hone
