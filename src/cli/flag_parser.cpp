#include "cli/flag_parser.h"

#include <algorithm>
#include <ranges>

#include <getopt.h>

#include "base/text.h"

namespace despina::cli {
namespace {

constexpr int first_flag_code = 256;  // getopt's own codes are characters.

std::string variable_name(std::string_view flag) {
  std::string name = "DESPINA_";
  for (const char c : flag) name += c == '-' ? '_' : static_cast<char>(std::toupper(c));
  return name;
}

Result<> apply_variable(const Flag& flag, const Environment& environment) {
  const std::string name = variable_name(flag.name);
  const char* found = environment(name.c_str());
  const std::string_view value = found == nullptr ? "" : found;
  // Kubernetes sets DESPINA_HTTP_PORT=tcp://... in every pod once a service is called despina-http.
  if (value.empty() || value.starts_with("tcp://")) return {};
  const auto apply = [&]() -> Result<> {
    if (flag.value.empty() && !TRY(parse_boolean(value))) return {};
    return flag.apply(value);
  };
  return apply().transform_error(prefixed(name + ": "));
}

std::unexpected<Error> unusable(std::span<const Flag> flags, std::string_view argument) {
  const std::string_view typed = argument.substr(0, argument.find('='));
  std::vector<std::string> candidates;
  for (const Flag& flag : flags) {
    if (("--" + flag.name).starts_with(typed)) candidates.push_back("--" + flag.name);
  }
  if (candidates.empty()) return fail(Code::invalid_argument, "unknown flag {}", typed);
  if (candidates.size() == 1) return fail(Code::invalid_argument, "{} takes no value", candidates.front());
  return fail(Code::invalid_argument, "{} could be any of {}", typed, join(candidates, ", "));
}

}  // namespace

Result<std::vector<std::string>> parse_flags(std::span<const Flag> flags, std::vector<std::string> arguments,
                                             const Environment& environment) {
  std::vector<option> table;
  for (const auto& [index, flag] : std::views::enumerate(flags)) {
    table.push_back({flag.name.c_str(), flag.value.empty() ? no_argument : required_argument, nullptr,
                     first_flag_code + static_cast<int>(index)});
  }
  table.emplace_back();
  arguments.insert(arguments.begin(), "despina");
  std::vector<char*> words;
  for (std::string& argument : arguments) words.push_back(argument.data());

  std::vector<std::string> others;
  std::vector<bool> given(flags.size());
  optind = 0;  // Starts getopt afresh.
  // "-" keeps the arguments in order, and ":" leaves the messages to us.
  for (int at = 1, code = 0;
       (code = getopt_long(static_cast<int>(words.size()), words.data(), "-:", table.data(), nullptr)) != -1;
       at = optind) {
    if (code == ':') return fail(Code::invalid_argument, "{} needs a value", arguments[at]);
    if (code == '?') return unusable(flags, arguments[at]);
    if (code < first_flag_code) {
      others.emplace_back(optarg);
      continue;
    }
    const Flag& flag = flags[code - first_flag_code];
    given[code - first_flag_code] = true;
    TRY(flag.apply(optarg == nullptr ? "" : optarg).transform_error(prefixed("--" + flag.name + ": ")));
  }
  others.append_range(std::span(arguments).subspan(optind));

  for (const auto [flag, was_given] : std::views::zip(flags, given)) {
    if (!was_given) TRY(apply_variable(flag, environment));
  }
  return others;
}

std::string describe_flags(std::span<const Flag> flags) {
  std::string text;
  for (const Flag& flag : flags) {
    if (flag.help.empty()) continue;
    text += std::format("  {:<48} {}\n", std::format("--{} {}", flag.name, flag.value), flag.help);
  }
  return text;
}

Result<bool> parse_boolean(std::string_view text) {
  const auto is = [&](std::string_view word) { return equal_ignoring_case(text, word); };
  if (is("true") || is("on") || is("1")) return true;
  if (is("false") || is("off") || is("0")) return false;
  return fail(Code::invalid_argument, "'{}' is neither true nor false", text);
}

}  // namespace despina::cli
