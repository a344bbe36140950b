#include "config/parse.h"

#include <algorithm>
#include <array>
#include <format>
#include <optional>
#include <ranges>

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/json/json.h>
#include <google/protobuf/text_format.h>

#include "base/text.h"
#include "config/field_scan.h"
#include "config/problems.h"
#include "config/text_file.h"

namespace despina::config {
namespace {

constexpr std::size_t max_config_bytes = 1 << 20;

/// After the first syntax error, the others are its echoes.
struct FirstError : google::protobuf::io::ErrorCollector {
  void RecordError(int line, int /*column*/, absl::string_view text) override {
    if (!error) error = Mistake{std::max(line + 1, 1), std::string(text)};
  }
  std::optional<Mistake> error;
};

/// A sign on a line that will not parse, and what it tells.
struct Symptom {
  std::string_view sign;
  std::string_view explanation;
};

constexpr std::string_view curly_quotes = "typographic quotes cannot enclose text; use plain \" quotes";
constexpr std::string_view dashes = "a typographic dash is no minus sign; use a plain -";
constexpr std::array<Symptom, 13> symptoms{{
    {"“", curly_quotes},
    {"”", curly_quotes},
    {"„", curly_quotes},
    {"‘", curly_quotes},
    {"’", curly_quotes},
    {"–", dashes},
    {"−", dashes},
    {"\u00A0", "a no-break space (U+00A0) cannot separate words; use a plain space"},
    {"\u200B", "this line holds an invisible zero-width space (U+200B); remove it"},
    {"\uFEFF", "this line holds an invisible byte order mark (U+FEFF); remove it"},
    {"${", "a ${...} placeholder is not filled in; put its value in its place"},
    {"//", "'//' does not start a comment; use '#'"},
    {"=", "'=' does not assign; write 'field: value'"},
}};

/// The line without its comment and the insides of its strings, where any character may stand.
std::string bare_syntax(std::string_view line) {
  std::string bare;
  char open_quote = 0;
  bool escaped = false;
  for (const char letter : line) {
    if (open_quote == 0) {
      if (letter == '#') break;
      if (letter == '"' || letter == '\'') open_quote = letter;
      bare += letter;
    } else if (letter == open_quote && !escaped) {
      open_quote = 0;
    }
    escaped = letter == '\\' && !escaped;
  }
  return bare;
}

std::string_view line_at(std::string_view text, int number) {
  for (const auto line : text | std::views::split('\n') | std::views::drop(number - 1)) {
    return trim(std::string_view(line));
  }
  return {};
}

std::optional<std::string_view> diagnose(std::string_view line) {
  const std::string bare = bare_syntax(line);
  const auto* found =
      std::ranges::find_if(symptoms, [&](const Symptom& symptom) { return bare.contains(symptom.sign); });
  return found == symptoms.end() ? std::nullopt : std::optional(found->explanation);
}

Mistake explained(const Mistake& error, std::string_view text) {
  const std::string_view line = line_at(text, error.line);
  if (const auto explanation = diagnose(line)) return {error.line, std::string(*explanation)};
  if (line.empty()) {
    const std::string_view written = text.substr(0, text.find_last_not_of(" \t\n"));
    return {static_cast<int>(std::ranges::count(written, '\n')) + 1,
            "the file ends in the middle of a field; add the missing value, '}' or ']'"};
  }
  const std::string_view cause = std::string_view(error.text).substr(0, error.text.find_last_not_of('.') + 1);
  return {error.line, std::format("{}; correct `{}`, or the line before it", cause, line)};
}

std::optional<Mistake> parse_message(const std::string& text, pb::ModelConfig& message) {
  FirstError errors;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&errors);
  parser.SetRecursionLimit(max_nesting);
  parser.AllowUnknownField(true);  // `scan_fields` reports them.
  if (parser.ParseFromString(text, &message)) return std::nullopt;
  return errors.error.value_or(Mistake{1, "this is not protobuf's text format"});
}

}  // namespace

Result<Document> parse_config_file(const std::filesystem::path& file) {
  const std::string text = TRY(read_text_file(file, max_config_bytes));
  Document document{.source = SourceMap(file, true)};
  std::vector<Mistake> mistakes = scan_fields(text, document.source);

  if (const auto error = parse_message(text, document.message)) {
    // The scan has better words for an unknown enum value, and has read on past it.
    const bool already_told = error->text.starts_with("Unknown enumeration value") && !mistakes.empty();
    if (!already_told) {
      std::erase_if(mistakes, [&](const Mistake& mistake) { return mistake.line >= error->line; });
      mistakes.push_back(explained(*error, text));
    }
  }

  Problems problems(document.source);
  for (const Mistake& mistake : mistakes) problems.add_on_line(mistake.line, mistake.text);
  TRY(problems.verdict());
  return document;
}

Result<Document> parse_config_json(std::string_view json) {
  constexpr std::string_view origin = "the request's config";
  if (json.size() > max_config_bytes) {
    return fail(Code::too_large, "{} is larger than the limit of {} bytes", origin, max_config_bytes);
  }
  Document document{.source = SourceMap(origin, true)};
  const absl::Status status = google::protobuf::json::JsonStringToMessage(
      json, &document.message, {.case_insensitive_enum_parsing = true});
  if (!status.ok()) return fail(Code::invalid_argument, "{}: {}", origin, as_one_line(status.message()));
  return document;
}

}  // namespace despina::config
