#include <algorithm>
#include <cmath>

#include "explain/explanation.h"
#include "support/format.h"

namespace despina::explain {
namespace {

constexpr std::string_view kHead = R"html(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Despina explains</title>
<style>
:root { color-scheme: light dark; --ink: #1d2330; --faint: #5d6678; --paper: #fff; --panel: #f3f5f9; --rule: #d5dae5;
        --good: #17663a; --miss: #9a3c00; --alarm: #fff1e4 }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e3e7ef; --faint: #9aa4b8; --paper: #14171e; --panel: #1d222c; --rule: #39414f; --good: #7fd6a2;
          --miss: #ffb37a; --alarm: #35241a }
}
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 72rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
a { color: inherit }
h2 { margin: 3rem 0 0; border-top: 1px solid var(--rule); padding-top: 1rem }
h3 { margin: 1.5rem 0 .4rem; font-size: 1rem }
code, .listing { font: 13px/1.5 ui-monospace, Menlo, Consolas, monospace }
.faint, .number, figcaption small { color: var(--faint) }
.listing { display: grid; grid-template-columns: auto minmax(0, 1fr); column-gap: 1em; background: var(--panel);
           padding: .6em 1em; border-radius: 6px }
.number { text-align: right; user-select: none; white-space: nowrap }
.source { white-space: pre-wrap; min-height: 1.5em }
.remark { font: 14px/1.4 system-ui, sans-serif; color: var(--good); border-left: 3px solid; padding: .1em .6em;
          margin: .2em 0 }
.listing .remark { grid-column: 2; margin-left: 2em }
.miss { color: var(--miss); background: var(--alarm) }
.advice { color: var(--ink) }
.figures { display: flex; flex-wrap: wrap; gap: 1.5rem; align-items: flex-start }
figure { margin: 0; max-width: 100% }
figure svg { display: block; max-width: 100%; height: auto }
.picture { background: var(--panel); outline: 1px solid var(--rule); shape-rendering: crispEdges }
.picture .live:hover { fill: var(--ink) }
.masked { fill: url(#masked); pointer-events: none }
.roofline text { fill: var(--faint); font-size: 11px }
</style>
<svg width="0" height="0" aria-hidden="true">
<pattern id="masked" width="5" height="5" patternUnits="userSpaceOnUse" patternTransform="rotate(45)">
<rect width="1.5" height="5" fill="#8a8f9c"/></pattern></svg>
<h1>Despina explains</h1>
)html";

std::string escaped(std::string_view text) {
  return join(text, "", [](char c) {
    const bool isSpecial = std::string_view("<>&\"'").find(c) != std::string_view::npos;
    return isSpecial ? format("&#{};", static_cast<int>(c)) : std::string(1, c);
  });
}

/// Escapes, and sets what is between backquotes as code.
std::string prose(std::string_view text) {
  bool isCode = false;
  const std::string marked = join(escaped(text), "", [&](char c) {
    return c != '`' ? std::string(1, c) : (isCode = !isCode) ? "<code>" : "</code>";
  });
  return isCode ? marked + "</code>" : marked;
}

std::string show(const Remarks& remarks) {
  return join(remarks, "", [](const Remark& remark) {
    if (!remark.isMiss()) return format("<div class=\"remark\">{}</div>\n", prose(remark.text));
    return format("<div class=\"remark miss\">{}<div class=\"advice\"><b>Why:</b> {}.</div></div>\n",
                  prose(remark.text), prose(remark.advice));
  });
}

std::string show(const Listing& listing) {
  std::string html = format("<h3>{}</h3>\n<div class=\"listing\">\n", escaped(listing.path));
  for (const Listing::Line& line : listing.lines) {
    html += format("<div class=\"number\">{}</div><div class=\"source\">{}</div>\n{}", line.number, escaped(line.text),
                   show(line.remarks));
  }
  return html + "</div>\n";
}

std::string showCells(const Picture::Cell& cell, const std::string& box) {
  std::string svg;
  if (cell.programs > 0) {
    // Steps of the golden angle keep neighbours' colours apart.
    const double hue = std::fmod(210 + 137.5 * static_cast<double>(cell.lowest), 360);
    const std::string who = cell.programs == 1
                                ? format("program {}", cell.lowest)
                                : format("{} programs, from {} to {}", cell.programs, cell.lowest, cell.highest);
    svg = format("<rect class=\"live\" {} fill=\"hsl({:.0f},60%,{}%)\"><title>{}</title></rect>", box, hue,
                 cell.programs == 1 ? 68 : 46, who);
  }
  return cell.hasMaskedLanes ? svg + format("<rect class=\"masked\" {}/>", box) : svg;
}

/// How many items from `first` on are equal to it.
template <typename Items>
size_t runLength(const Items& items, size_t first) {
  const auto start = items.begin() + first;
  return std::find_if(start, items.end(), [&](const auto& item) { return item != *start; }) - start;
}

std::string show(const Picture& picture) {
  constexpr size_t kSide = 320;
  constexpr size_t kLargestCell = 24;
  const size_t width = std::min(kSide / picture.rows[0].size(), kLargestCell);
  const size_t height = std::min(kSide / picture.rows.size(), kLargestCell);
  std::string svg;
  for (size_t row = 0, rows = 0; row < picture.rows.size(); row += rows) {
    rows = runLength(picture.rows, row);
    const std::vector<Picture::Cell>& cells = picture.rows[row];
    for (size_t column = 0, columns = 0; column < cells.size(); column += columns) {
      columns = runLength(cells, column);
      svg += showCells(cells[column], format(R"(x="{}" y="{}" width="{}" height="{}")", column * width, row * height,
                                             columns * width, rows * height));
    }
  }
  return format(
      "<figure><figcaption><b>{0}</b><br><small>{1}</small></figcaption>\n<svg class=\"picture\" role=\"img\" "
      "aria-label=\"{0}\" width=\"{2}\" height=\"{3}\" viewBox=\"0 0 {2} {3}\">{4}</svg></figure>\n",
      escaped(picture.title), escaped(picture.scale), width * picture.rows[0].size(), height * picture.rows.size(),
      svg);
}

/// Whole powers of ten that take in two numbers, spread between two places on the page.
struct Decades {
  Decades(double a, double b, double start, double end)
      : low(static_cast<int>(std::floor(std::log10(std::min(a, b)) - 0.5))),
        high(static_cast<int>(std::ceil(std::log10(std::max(a, b)) + 0.3))),
        start(start),
        end(end) {}

  double operator()(double value) const { return start + (end - start) * (std::log10(value) - low) / (high - low); }

  int low;
  int high;
  double start;
  double end;
};

std::string showRoofline(const Run& run) {
  if (run.seconds <= 0 || run.bytes <= 0 || run.operations <= 0 || run.roof.bytes <= 0 || run.roof.operations <= 0)
    return {};
  const double intensity = run.operations / run.bytes;
  const double rate = run.operations / run.seconds;
  const double ridge = run.roof.operations / run.roof.bytes;
  const Decades x(intensity, ridge, 80, 460);
  const double leftmost = std::pow(10.0, x.low) * run.roof.bytes;
  const Decades y(std::min(rate, leftmost), std::max(rate, run.roof.operations), 240, 10);

  std::string svg;
  const auto rule = [&](double x1, double y1, double x2, double y2) {
    svg += format(R"svg(<path d="M{:.1f} {:.1f}L{:.1f} {:.1f}" stroke="var(--rule)"/>)svg", x1, y1, x2, y2);
  };
  const auto label = [&](double across, double down, std::string_view anchor, const std::string& text) {
    svg += format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", across, down, anchor, text);
  };
  for (int power = x.low; power <= x.high; ++power) {
    const double value = std::pow(10.0, power);
    rule(x(value), y.start, x(value), y.end);
    label(x(value), y.start + 14, "middle", format("{:g}", value));
  }
  for (int power = y.low; power <= y.high; ++power) {
    const double value = std::pow(10.0, power);
    rule(x.start, y(value), x.end, y(value));
    label(x.start - 5, y(value) + 4, "end", withPrefix(value, "FLOP/s"));
  }
  label((x.start + x.end) / 2, y.start + 30, "middle", "FLOP a byte");
  svg += format(R"svg(<path d="M{:.1f} {:.1f}L{:.1f} {:.1f}H{}" fill="none" stroke="var(--ink)" stroke-width="2"/>)svg",
                x.start, y(leftmost), x(ridge), y(run.roof.operations), x.end);
  svg += format(R"svg(<circle cx="{:.1f}" cy="{:.1f}" r="5" fill="var(--miss)"><title>{}</title></circle>)svg",
                x(intensity), y(rate), withPrefix(rate, "FLOP/s"));
  return format(
      "<figure><svg class=\"roofline\" role=\"img\" aria-label=\"This launch under the device's roofline\" "
      "width=\"480\" height=\"280\" viewBox=\"0 0 480 280\">{}</svg></figure>\n",
      svg);
}

std::string show(const Run& run) {
  const std::string items = join(summarize(run), "", [](const std::string& line) { return "<li>" + escaped(line); });
  std::string html =
      format("<h3>The launch</h3>\n<div class=\"figures\">{}<ul>{}</ul></div>\n", showRoofline(run), items);
  if (run.pictures.empty()) return html;
  return html + format(
                    "<h3>Which program touches what</h3>\n<p class=\"faint\">A colour is a program; point at it for "
                    "its number. A cell that several share is darker. Hatching marks lanes that are masked off.</p>\n"
                    "<div class=\"figures\">\n{}</div>\n",
                    join(run.pictures, "", [](const Picture& picture) { return show(picture); }));
}

std::string nameOf(const Explanation& explanation) {
  return escaped(explanation.heading.substr(0, explanation.heading.find('(')));
}

std::string showEntry(const Explanation& explanation, size_t number) {
  const auto count = [](const Remarks& all) {
    return std::count_if(all.begin(), all.end(), std::mem_fn(&Remark::isMiss));
  };
  int64_t misses = count(explanation.resources);
  for (const Listing& listing : explanation.listings) {
    for (const Listing::Line& line : listing.lines) misses += count(line.remarks);
  }
  const std::optional<Run>& run = explanation.run;
  return format("<li><a href=\"#kernel{}\">{}</a> <span class=\"faint\">{}{} fast path{} missed</span>\n", number,
                nameOf(explanation), run ? format("grid {}, {}, ", run->grid, withPrefix(run->seconds, "s")) : "",
                misses, misses == 1 ? "" : "s");
}

}  // namespace

std::string toHtml(const std::vector<Explanation>& explanations) {
  std::string contents;
  std::string sections;
  for (size_t i = 0; i < explanations.size(); ++i) {
    const Explanation& explanation = explanations[i];
    contents += showEntry(explanation, i);
    sections += format("<section id=\"kernel{}\">\n<h2>{}</h2>\n<p class=\"faint\"><code>{}</code> for {}</p>\n", i,
                       nameOf(explanation), escaped(explanation.heading), escaped(explanation.target));
    for (const Listing& listing : explanation.listings) sections += show(listing);
    sections += "<h3>Resources</h3>\n" + show(explanation.resources);
    if (explanation.run) sections += show(*explanation.run);
    sections += "</section>\n";
  }
  const std::string body =
      explanations.empty() ? "<p>No kernel was launched.</p>\n" : "<nav><ol>\n" + contents + "</ol></nav>\n";
  return format("{}{}{}</html>\n", kHead, body, sections);
}

}  // namespace despina::explain
