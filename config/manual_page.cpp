#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "config/program.h"

namespace slicewatch {
namespace {

std::string escape_roff(std::string_view text) {
  // The zero-width \& prevents roff from parsing a leading dot or quote as a request.
  std::string escaped = "\\&";
  for (const char c : text) {
    if (c == '-' || c == '\\') escaped += '\\';
    escaped += c == '\\' ? 'e' : c;
  }
  return escaped;
}

bool is_visible_option(const CLI::Option* option) { return !option->get_group().empty(); }

std::string format_options(const CLI::App& command, const CLI::App* parent) {
  std::string text;
  for (const CLI::Option* option : command.get_options(is_visible_option)) {
    if (parent != nullptr && parent->get_option_no_throw(option->get_name()) != nullptr) continue;
    const std::string names = option->get_positional() ? option->get_name() : option->get_name(false, true);
    text += fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", escape_roff(names), escape_roff(option->get_type_name()),
                        escape_roff(option->get_description()));
  }
  return text;
}

std::string format_command(const CLI::App& command, const CLI::App& program) {
  std::string usage = command.get_name();
  for (const CLI::Option* option : command.get_options(&CLI::Option::get_positional)) {
    const std::string argument = option->get_name() + (option->get_items_expected_max() > 1 ? "..." : "");
    usage += ' ' + (option->get_required() ? argument : '[' + argument + ']');
  }
  return fmt::format(".SS {}\n{}.\n{}.PP\n{}\n", escape_roff(usage), escape_roff(command.get_description()),
                     format_options(command, &program), escape_roff(command.get_footer()));
}

}  // namespace

std::string format_manual_page(const CLI::App& app, std::string_view version) {
  const std::string& name = app.get_name();
  const auto commands = app.get_subcommands([](const CLI::App* command) { return !command->get_group().empty(); });
  const bool is_service = app.get_option_no_throw("--check") != nullptr;
  std::string page =
      fmt::format(".TH {0} {1} \"\" \"slicewatch {2}\"\n.nh\n.ad l\n.SH NAME\n{0} \\- {3}\n",
                  escape_roff(name).substr(2), is_service ? 8 : 1, version, escape_roff(app.get_description()));
  const char* command_synopsis = is_service ? "[\\fICOMMAND\\fR] " : "\\fICOMMAND\\fR ";
  page += fmt::format(".SH SYNOPSIS\n\\fB{}\\fR {}[\\fIOPTIONS\\fR]\n.SH DESCRIPTION\n{}\n.SH OPTIONS\n{}",
                      escape_roff(name), commands.empty() ? "" : command_synopsis, escape_roff(app.get_footer()),
                      format_options(app, nullptr));
  if (!commands.empty()) page += ".SH COMMANDS\n";
  for (const CLI::App* command : commands) page += format_command(*command, app);
  return page + ".SH SEE ALSO\nThe manual in share/doc/slicewatch, starting with README.md.";
}

}  // namespace slicewatch
