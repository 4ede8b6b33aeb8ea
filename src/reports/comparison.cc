#include "reports/comparison.h"

#include <algorithm>
#include <charconv>
#include <functional>
#include <span>
#include <tuple>

#include "base/markdown.h"
#include "base/text.h"
#include "base/utf8.h"
#include "base/wording.h"

namespace headroom {
namespace {

// Samples miss this much of a short job, which would be a large share of a small one.
constexpr Bytes kNoise = 16_MiB;
constexpr size_t kFindingsShown = 50;

std::string GrowthLimitText(const Quota& growth) {
  if (growth.size > Bytes()) return FormatBytes(growth.size);
  std::string percent = Fixed(growth.share * 100, 1);
  if (percent.ends_with(".0")) percent.resize(percent.size() - 2);
  return percent + '%';
}

std::string PeakText(const Finding& job) {
  return Concat(job.lower_bound ? ">" : "", FormatBytes(job.peak));
}

std::string EarlierText(const Finding& job) {
  return job.earlier > Bytes() ? FormatBytes(job.earlier) : "-";
}

std::string GrowthText(const Finding& job) {
  if (job.earlier <= Bytes() || job.peak <= job.earlier) return "-";
  return Concat('+', Fixed(100 * (job.peak / job.earlier - 1), 0), '%');
}

std::string BreachText(const Finding& job, const SizeLimits& limits) {
  return Concat(job.too_large ? "is above " + FormatBytes(*limits.size) : "",
                job.too_large && job.grew_too_much ? " and " : "",
                job.grew_too_much ? "grew by more than " + GrowthLimitText(*limits.growth) : "");
}

std::span<const Finding> FindingsShown(const Comparison& comparison) {
  return std::span(comparison.findings).first(std::min(comparison.findings.size(), kFindingsShown));
}

std::string ConclusionOf(const Comparison& comparison) {
  const std::vector<Finding>& findings = comparison.findings;
  std::string text;
  if (comparison.has_earlier) {
    const auto grown = std::ranges::count_if(findings, [](const Finding& job) {
      return job.grew_too_much || (job.earlier > Bytes() && job.peak > job.earlier + kNoise);
    });
    text = Concat("Of ", Counted(comparison.compared, "job"), " in the earlier profile, ",
                  grown > 0 ? Concat(grown) : "none", " grew. ");
    if (comparison.uncompared > 0) {
      text += Concat(Counted(comparison.uncompared, "job"), " had no size to compare with. ");
    }
  }
  if (comparison.unmeasured > 0) {
    text += Concat(Counted(comparison.unmeasured, "job"), " came from a cache, unmeasured. ");
  }
  if (comparison.limits.size || comparison.limits.growth) {
    const auto failed = std::ranges::count_if(findings, &Finding::fails);
    text += Concat(failed > 0 ? Counted(failed, "job") : "No job", " went over a limit. ");
  }
  if (findings.size() > kFindingsShown) text += Concat("The first ", kFindingsShown, " are shown.");
  return Concat(Trim(text), '\n');
}

}  // namespace

Result<Quota> ParseGrowth(std::string_view text) {
  text = Trim(text);
  const bool is_share = text.ends_with('%');
  const std::string_view digits = Trim(text.substr(0, text.size() - (is_share ? 1 : 0)));
  const char* const last = digits.data() + digits.size();
  double number = 0;
  const auto [end, error] = std::from_chars(digits.data(), last, number);
  const bool is_number = error == std::errc() && end == last && number >= 0 && number <= 1e6;
  if (is_number && (is_share || number == 0)) return Quota{.share = number / 100};
  if (const Result<Bytes> size = ParseBytes(text); size.ok()) return Quota{.size = *size};
  return Error{Concat("'", text, "' is neither a share like 20% nor a size like 500M")};
}

Comparison Compare(const std::vector<NamedSize>& jobs, const Profile* earlier, SizeLimits limits) {
  Comparison comparison{.limits = limits, .has_earlier = earlier != nullptr};
  for (const NamedSize& job : jobs) {
    if (job.measured <= Bytes()) {
      ++comparison.unmeasured;
      continue;
    }
    Finding finding{job.output, job.measured, job.record.lower_bound};
    finding.too_large = limits.size && job.measured > *limits.size;
    const std::optional<JobRecord> before =
        earlier != nullptr ? earlier->FindByName(job.name) : std::nullopt;
    bool grew = false;
    // More threads take more memory with no change to the source.
    if (before && !before->lower_bound && job.record.threads <= std::max(before->threads, 1)) {
      ++comparison.compared;
      finding.earlier = before->peak;
      const Bytes growth = job.measured - before->peak;
      grew = growth > kNoise;
      finding.grew_too_much = limits.growth && growth > limits.growth->Of(before->peak) &&
                              (grew || limits.growth->size > Bytes());
    } else if (earlier != nullptr) {
      ++comparison.uncompared;
    }
    if (grew || finding.fails()) comparison.findings.push_back(std::move(finding));
  }
  std::ranges::stable_sort(comparison.findings, std::greater<>(), [](const Finding& job) {
    return std::tuple(job.fails(), job.peak - job.earlier);
  });
  return comparison;
}

std::string ComparisonAsText(const Comparison& comparison) {
  std::string text;
  if (!comparison.findings.empty()) text = TableRow({"earlier", "now", "growth"}, "output");
  for (const Finding& job : FindingsShown(comparison)) {
    text += TableRow({EarlierText(job), PeakText(job), GrowthText(job)}, Printable(job.output));
  }
  return text + ConclusionOf(comparison);
}

std::string ComparisonAsMarkdown(const Comparison& comparison) {
  std::string text = ConclusionOf(comparison);
  if (comparison.findings.empty()) return text;
  text += "\n| Output | Earlier | Now | Growth | Limit |\n|---|--:|--:|--:|---|\n";
  for (const Finding& job : FindingsShown(comparison)) {
    text += MarkdownRow({MarkdownCode(job.output), EarlierText(job), MarkdownText(PeakText(job)),
                         GrowthText(job),
                         job.fails() ? "**" + BreachText(job, comparison.limits) + "**" : ""});
  }
  return text;
}

JsonObject JsonOf(const Comparison& comparison) {
  std::vector<std::string> jobs;
  for (const Finding& job : comparison.findings) {
    jobs.push_back(JsonObject()
                       .Text("output", job.output)
                       .Integer("peak_bytes", job.peak.count())
                       .Boolean("lower_bound", job.lower_bound)
                       .Integer("earlier_bytes", job.earlier.count())
                       .Boolean("too_large", job.too_large)
                       .Boolean("grew_too_much", job.grew_too_much)
                       .Close());
  }
  JsonObject json;
  json.Boolean("passed", comparison.passed())
      .Integer("compared", comparison.compared)
      .Integer("uncompared", comparison.uncompared)
      .Integer("unmeasured", comparison.unmeasured)
      .Array("jobs", jobs);
  return json;
}

std::vector<std::string> ComplaintsOf(const Comparison& comparison) {
  std::vector<std::string> complaints;
  for (const Finding& job : FindingsShown(comparison)) {
    if (!job.fails()) continue;
    complaints.push_back(Concat(Printable(job.output), ' ', BreachText(job, comparison.limits),
                                ": it took ", PeakText(job),
                                job.earlier > Bytes() ? ", against " + EarlierText(job) : ""));
  }
  return complaints;
}

}  // namespace headroom
