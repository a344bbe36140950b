#include "config/field_scan.h"

#include <format>
#include <map>

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <utf8_validity.h>

#include "base/text.h"
#include "config/document.h"
#include "config/spelling.h"

namespace despina::config {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::EnumDescriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::io::Tokenizer;

constexpr std::size_t max_mistakes = 100;

/// The parser meets the same errors, and reports them.
struct IgnoredErrors : google::protobuf::io::ErrorCollector {
  void RecordError(int /*line*/, int /*column*/, absl::string_view /*text*/) override {}
};

/// An open `{ ... }`, or the whole file.
struct Block {
  const Descriptor* type;  ///< Null within an unknown field.
  std::string_view name;
  Place place;
  const Block* outer = nullptr;
  int depth = 0;
};

std::string unknown_field(const Block& block, std::string_view name) {
  const std::string problem = std::format("{} has no field named '{}'", block.name, name);
  for (const Block* outer = block.outer; outer != nullptr; outer = outer->outer) {
    if (outer->type->FindFieldByName(name) == nullptr) continue;
    return std::format("{}, but {} has; move it out, or add a missing '}}' before it", problem, outer->name);
  }
  std::vector<std::string_view> names;
  names.reserve(block.type->field_count());
  for (int index = 0; index < block.type->field_count(); ++index) {
    names.push_back(block.type->field(index)->name());
  }
  return problem + "; " + suggest_name(name, names);
}

std::optional<std::string> unknown_enum_value(const FieldDescriptor& field, std::string_view value) {
  const EnumDescriptor& type = *field.enum_type();
  const auto number = parse_number<int>(value);
  if ((number ? type.FindValueByNumber(*number) : type.FindValueByName(value)) != nullptr) {
    return std::nullopt;
  }
  std::vector<std::string_view> names;
  for (int index = 0; index < type.value_count(); ++index) {
    if (type.value(index)->name() != "TYPE_INVALID") names.push_back(type.value(index)->name());
  }
  // No guess here: the nearest spelling to TYPE_FLOAT32 is TYPE_UINT32.
  return std::format("{} has no value '{}'; use one of {}", field.name(), value, join(names, ", "));
}

class Scanner {
 public:
  Scanner(std::string_view text, SourceMap& source)
      : stream_(text.data(), static_cast<int>(text.size())), source_(source) {
    tokens_.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
    tokens_.set_allow_f_after_float(true);
    tokens_.Next();
  }

  std::vector<Mistake> run() && {
    scan_block({.type = pb::ModelConfig::descriptor(), .name = "the config"});
    return std::move(mistakes_);
  }

 private:
  /// Returns the value of the block's field `key`, by which a map's entry is known.
  std::string scan_block(const Block& block) {
    std::string key;
    std::map<const FieldDescriptor*, int> elements_so_far;
    while (!at_end() && !accept("}") && !accept(">")) {
      if (accept(",") || accept(";")) continue;
      const int name_line = line();
      const std::string name = take();
      const FieldDescriptor* field = block.type != nullptr ? block.type->FindFieldByName(name) : nullptr;
      if (field != nullptr) source_.record(block.place / name, name_line);
      if (field == nullptr && block.type != nullptr) report(name_line, unknown_field(block, name));

      accept(":");
      if (!accept("[")) {
        std::string value = scan_value(block, field, elements_so_far[field]++);
        if (name == "key") key = std::move(value);
        continue;
      }
      while (!at_end() && !accept("]")) {
        scan_value(block, field, elements_so_far[field]++);
        accept(",");
      }
    }
    return key;
  }

  /// Returns the value if it is not a block.
  std::string scan_value(const Block& block, const FieldDescriptor* field, int index) {
    const int value_line = line();
    if (!accept("{") && !accept("<")) return scan_scalar(field);
    if (block.depth == max_nesting) return {};

    Block inner{.type = nullptr, .outer = &block, .depth = block.depth + 1};
    if (field == nullptr) return scan_block(inner);
    const Place place = block.place / field->name();
    inner.type = field->message_type();
    inner.name = field->name();
    inner.place = field->is_repeated() ? place[index] : place;
    source_.record(inner.place, value_line);
    const std::string key = scan_block(inner);
    if (field->is_map()) source_.record(place[key], value_line);
    return {};
  }

  std::string scan_scalar(const FieldDescriptor* field) {
    const int value_line = line();
    std::string value;
    if (at_string()) {
      while (at_string()) Tokenizer::ParseStringAppend(take(), &value);
    } else {
      if (accept("-")) value = "-";
      value += take();
    }
    if (field == nullptr) return value;

    if (field->type() == FieldDescriptor::TYPE_STRING && !utf8_range::IsStructurallyValid(value)) {
      report(value_line, std::format("{} '{}' is not UTF-8; save the file as UTF-8", field->name(), value));
    }
    if (field->type() == FieldDescriptor::TYPE_ENUM) {
      if (auto problem = unknown_enum_value(*field, value)) report(value_line, *std::move(problem));
    }
    return value;
  }

  void report(int on_line, std::string text) { mistakes_.push_back({on_line, std::move(text)}); }

  int line() const { return tokens_.current().line + 1; }
  bool at_string() const { return tokens_.current().type == Tokenizer::TYPE_STRING; }
  bool at_end() const {
    return tokens_.current().type == Tokenizer::TYPE_END || mistakes_.size() >= max_mistakes;
  }

  std::string take() {
    std::string text = tokens_.current().text;
    tokens_.Next();
    return text;
  }

  bool accept(std::string_view symbol) {
    if (tokens_.current().text != symbol) return false;
    tokens_.Next();
    return true;
  }

  google::protobuf::io::ArrayInputStream stream_;
  IgnoredErrors errors_;
  Tokenizer tokens_{&stream_, &errors_};
  SourceMap& source_;
  std::vector<Mistake> mistakes_;
};

}  // namespace

std::vector<Mistake> scan_fields(std::string_view text, SourceMap& source) {
  return Scanner(text, source).run();
}

}  // namespace despina::config
