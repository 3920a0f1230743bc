#include <algorithm>

#include "explain/explanation.h"
#include "support/format.h"

namespace despina::explain {
namespace {

constexpr size_t kWidth = 120;

/// A kernel's text must not steer the terminal.
std::string printable(std::string text) {
  std::replace_if(text.begin(), text.end(), [](unsigned char c) { return (c < ' ' && c != '\n') || c == 127; }, ' ');
  return text;
}

/// Breaks at spaces. Later lines are indented as far as `lead` reaches.
std::string wrapped(const std::string& lead, std::string_view words) {
  const size_t room = kWidth - std::min(lead.size(), kWidth / 2);
  std::string text = lead;
  for (size_t space = 0; words.size() > room && (space = words.rfind(' ', room)) != std::string_view::npos;) {
    text += format("{}\n{}", words.substr(0, space), std::string(lead.size(), ' '));
    words.remove_prefix(space + 1);
  }
  return text + format("{}\n", words);
}

std::string asText(const Remarks& remarks, size_t indent) {
  const std::string margin(indent, ' ');
  std::string text;
  for (const Remark& remark : remarks) {
    text += wrapped(margin + (remark.isMiss() ? "! " : "> "), remark.text);
    if (remark.isMiss()) text += wrapped(margin + "  why: ", remark.advice + ".");
  }
  return text;
}

std::string asText(const Listing& listing) {
  std::string text = format("\n{}\n", listing.path);
  for (const Listing::Line& line : listing.lines) {
    text += format("{:>5} |{}{}\n", line.number, line.text.empty() ? "" : " ", line.text);
    text += asText(line.remarks, 8 + std::min<size_t>(line.text.find_first_not_of(" \t"), kWidth / 4));
  }
  return text;
}

char symbolOf(const Picture::Cell& cell) {
  constexpr std::string_view kDigits = "0123456789abcdefghijklmnopqrstuvwxyz";
  if (cell.programs == 0) return cell.hasMaskedLanes ? '-' : '.';
  return cell.hasMaskedLanes ? '+' : kDigits[cell.lowest % kDigits.size()];
}

std::string asText(const Run& run) {
  std::string text = "\n";
  for (const std::string& line : summarize(run)) text += format("  {}\n", line);
  if (!run.smallPictures.empty()) {
    text +=
        "\n  A cell shows its lowest program's last digit in base 36; `-` is masked off, `+` partly so, `.` "
        "untouched.\n";
  }
  for (const Picture& picture : run.smallPictures) {
    text += format("  {}: {}\n", picture.title, picture.scale);
    for (const auto& row : picture.rows) text += format("    {}\n", join(row, "", symbolOf));
  }
  return text;
}

std::string asText(const Explanation& explanation) {
  std::string text = wrapped("", format("{} for {}", explanation.heading, explanation.target));
  for (const Listing& listing : explanation.listings) text += asText(listing);
  text += "\n" + asText(explanation.resources, 2);
  return explanation.run ? text + asText(*explanation.run) : text;
}

}  // namespace

std::string toText(const std::vector<Explanation>& explanations) {
  if (explanations.empty()) return "No kernel was launched.\n";
  return printable(join(explanations, "\n\n", [](const Explanation& each) { return asText(each); }));
}

}  // namespace despina::explain
