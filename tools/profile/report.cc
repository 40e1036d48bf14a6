#include "tools/profile/report.h"

#include <algorithm>
#include <iomanip>

#include "nlohmann/json.hpp"

namespace portafilter {
namespace {

using Row = std::vector<std::string>;

std::string Fixed(double value, int decimals) {
  return StrCat(std::fixed, std::setprecision(decimals), value);
}

// The first `numbers` columns line up on the right.
std::string Align(const std::vector<Row>& rows, size_t numbers) {
  std::vector<int> widths(rows[0].size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], static_cast<int>(row[i].size()));
    }
  }
  std::string text;
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      text += StrCat(i < numbers ? std::right : std::left, std::setw(widths[i]),
                     row[i], "  ");
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string DescribeReplay(const NetProfile& profile) {
  const size_t replayed = profile.replayed_operators;
  if (replayed == 0) return "";
  if (replayed == profile.operators.size()) return ", as a CUDA graph";
  return StrCat(", with ", replayed, " operators in CUDA graphs");
}

}  // namespace

std::string FormatTable(const NetProfile& profile) {
  const bool gpu = !profile.device.is_cpu();
  double total = 0;
  double floor = 0;
  for (const OperatorProfile& op : profile.operators) {
    total += op.microseconds;
    floor += op.floor_microseconds;
  }
  std::vector<Row> rows = {gpu ? Row{"us", "%", "x floor", "workspace", "type",
                                     "name", "problem", "solver"}
                               : Row{"us", "%", "type", "name", "problem"}};
  for (const OperatorProfile& op : profile.operators) {
    Row& row = rows.emplace_back(Row{Fixed(op.microseconds, 1),
                                     Fixed(100 * op.microseconds / total, 1)});
    if (gpu) {
      row.push_back(op.floor_microseconds > 0
                        ? Fixed(op.microseconds / op.floor_microseconds, 1)
                        : "");
      row.push_back(op.solver.empty() ? "" : FormatBytes(op.workspace_bytes));
    }
    row.insert(row.end(), {op.type, op.name, op.problem});
    if (gpu) row.push_back(op.solver);
  }
  return StrCat(Align(rows, gpu ? 4 : 2),
                "\nOperators: ", profile.operators.size(), ", one by one ",
                Fixed(total / 1e3, 3), " ms",
                gpu ? StrCat(", floor ", Fixed(floor / 1e3, 3), " ms") : "",
                "\nWhole net: ", Fixed(profile.microseconds / 1e3, 3),
                " ms on ", profile.device, DescribeReplay(profile),
                "\nActivations: ", FormatBytes(profile.activation_bytes), "\n");
}

std::string FormatTrace(const NetProfile& profile) {
  nlohmann::json events = nlohmann::json::array();
  double start = 0;
  for (const OperatorProfile& op : profile.operators) {
    nlohmann::json& event = events.emplace_back();
    event["name"] = StrCat(op.type, " ", op.name);
    event["cat"] = op.type;
    event["ph"] = "X";
    event["pid"] = event["tid"] = 1;
    event["ts"] = start;
    event["dur"] = op.microseconds;
    if (!op.problem.empty()) event["args"]["problem"] = op.problem;
    if (!op.solver.empty()) {
      event["args"]["solver"] = op.solver;
      event["args"]["workspace_bytes"] = op.workspace_bytes;
    }
    start += op.microseconds;
  }
  nlohmann::json trace;
  trace["traceEvents"] = std::move(events);
  // A blob's name need not be UTF-8.
  return trace.dump(1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace portafilter
