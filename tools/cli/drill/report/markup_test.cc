// Reads the HTML, SVG and JUnit reports with xmllint. The files stay among the test's outputs, to
// be looked at.
#include <gtest/gtest.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "tools/cli/drill/report/html.h"
#include "tools/cli/drill/report/junit.h"
#include "tools/cli/drill/report/plot.h"
#include "tools/cli/drill/report/samples.h"
#include "tools/cli/drill/report/series.h"
#include "tools/cli/text/escape.h"

namespace dts::drill {
namespace {

using namespace std::chrono_literals;
using report::PlotWidth;

class Document {
 public:
  Document(const std::string& name, const std::string& text) {
    const char* outputs = std::getenv("TEST_UNDECLARED_OUTPUTS_DIR");
    path_ = (outputs != nullptr ? outputs : testing::TempDir()) + '/' + name;
    std::ofstream(path_) << text;
  }

  // Fails the test unless the document is well-formed.
  std::string operator[](const std::string& xpath) const {
    FILE* output =
        popen(("xmllint --nonet --xpath \"" + xpath + "\" '" + path_ + "'").c_str(), "r");
    std::string text;
    for (int byte; (byte = std::fgetc(output)) != EOF;) text += static_cast<char>(byte);
    EXPECT_EQ(pclose(output), 0) << xpath << " in " << path_;
    if (text.ends_with('\n')) text.pop_back();
    return text;
  }

 private:
  std::string path_;
};

std::string labels_of(const report::Axis& axis) {
  std::string text;
  for (const report::Tick& tick : axis.ticks) text += (text.empty() ? "" : ", ") + tick.label;
  return text;
}

TEST(Junit, EachVerdictHasItsElement) {
  const Document xml("fleet.xml", to_junit(samples::fleet(5)));
  EXPECT_EQ(xml["count(//testsuite)"], "5");
  EXPECT_EQ(xml["count(//testsuite[1]/testcase)"], "4");
  EXPECT_EQ(xml["count(//testsuite[1]//*[self::failure or self::error or self::skipped])"], "0");
  EXPECT_EQ(xml["string(//testsuite[2]/testcase[1]/failure/@message)"],
            "expected on spare within 100 ms; measured after 412 ms");
  EXPECT_EQ(xml["count(//testsuite[3]/testcase[2]/skipped)"], "1");
  EXPECT_EQ(xml["string(//testsuite[3]//error/@type)"], "aborted");
  EXPECT_EQ(xml["string(//testsuite[4]//error/@type)"], "inconclusive");
  EXPECT_EQ(xml["string(//testsuite[5]//error/@message)"], "ssh: no route to host");
  EXPECT_EQ(xml["count(//*[@tests][@tests != count(.//testcase) or @errors != count(.//error) or "
                "@failures != count(.//failure) or @skipped != count(.//skipped)])"],
            "0");
}

TEST(Junit, AVerdictOfNoHostIsNotGreen) {
  const Document xml("none.xml", to_junit({.verdict = Verdict::kAborted, .reason = "stopped"}));
  EXPECT_EQ(xml["string(//error/@message)"], "stopped");
}

TEST(Markup, HostileNamesStayText) {
  const Outcome hostile = samples::named(std::string(samples::kHostile) + '\0');
  const Outcome tame = samples::named(std::string(200, 'x'));
  // Whether a switch gets its label depends on the width of the name.
  const std::string fixed = "//*[not(@class='switch-name')]";
  const std::string shape = "concat(count(" + fixed + "), ' ', count(" + fixed + "/@*))";
  const Document xml("hostile.xml", to_junit(hostile));
  EXPECT_EQ(xml[shape], Document("tame.xml", to_junit(tame))[shape]);
  EXPECT_EQ(xml["string(/testsuites/@name)"], cli::plain(hostile.name));
  const Document page("hostile.html", to_html(hostile));
  EXPECT_EQ(page[shape], Document("tame.html", to_html(tame))[shape]);
  EXPECT_EQ(page["string(//header/p[1])"], cli::plain(hostile.name));
  const Document svg("hostile.svg", report::plot(hostile.hosts[0], PlotWidth::kWide));
  EXPECT_EQ(svg["namespace-uri(/*)"], "http://www.w3.org/2000/svg");
}

TEST(Html, TellsTheStoryAndLoadsNothing) {
  const std::string html = to_html(samples::one_host(10s, 1));
  const Document page("short.html", html);
  EXPECT_EQ(page["string(//h1)"], "✓ PASS roce-blackhole");
  EXPECT_EQ(page["string(//div[dt='Data']/dd)"], "0 lost, 0 duplicated, 0 corrupt");
  EXPECT_EQ(page["string(//tr[td='on spare within 100 ms']/td[4])"], "after 16 ms");
  EXPECT_EQ(page["string(//tr[td='silent for 15 ms']/td[1])"], "2.016 s");
  EXPECT_EQ(page["string(//*[@class='fault-name'])"], "blackhole on fast");
  EXPECT_EQ(page["string(//*[@class='switch-name'])"], "to spare");
  EXPECT_EQ(page["count(//script | //link | //@src | //@href)"], "0");
  EXPECT_TRUE(page["string(//meta[@http-equiv]/@content)"].starts_with("default-src 'none';"));
  EXPECT_EQ(html.find("url("), html.npos);
}

TEST(Html, TheWorstHostComesFirst) {
  const Document page("fleet.html", to_html(samples::fleet(20)));
  EXPECT_EQ(page["string(//h2)"], "✗ FAIL node-17");
  EXPECT_EQ(page["count(//main/details)"], "20");
  EXPECT_EQ(page["count(//details[4]//*[text()='There was no traffic.'])"], "2");
  EXPECT_EQ(page["count(//main/details[@open])"], "4");
  EXPECT_EQ(page["string(//dl/div[last()]/dt)"], "Data, checked on 18 of 20 hosts");
}

TEST(Html, ClaimsNothingThatWasNotMeasured) {
  Outcome outcome = samples::one_host(10s, 1);
  outcome.hosts[0].points.clear();
  outcome.hosts[0].integrity.reset();
  const Document page("empty.html", to_html(outcome));
  EXPECT_EQ(page["string(//div[dt='Data']/dd)"], "not checked");
  EXPECT_EQ(page["count(//*[@class='rate'])"], "0");
  EXPECT_EQ(Document("none.html", to_html({}))["count(//dl)"], "0");
}

TEST(Html, OddNumbersMakeNoOddPicture) {
  Outcome outcome = samples::one_host(1s, 1);
  std::vector<Point>& points = outcome.hosts[0].points;
  points[0] = {.at = 24h * 10'000, .bytes_per_s = INFINITY, .latency_max = 24h * 10'000};
  points[1] = {.at = -1s, .bytes_per_s = NAN, .latency_p50 = 0s, .latency_max = 1ns};
  const std::string html = to_html(outcome);
  EXPECT_EQ(Document("odd.html", html)["count(//@*[contains(., 'nan') or contains(., 'inf')])"],
            "0");
}

TEST(Plot, LabelsKeepApartAndInside) {
  for (const int faults : {1, 3, 8, 30, 250}) {
    const Outcome outcome = samples::one_host(faults < 30 ? 90s : 3600s, faults);
    const std::string name = "faults-" + std::to_string(faults);
    EXPECT_EQ(Document(name + ".html", to_html(outcome))["count(//tr[td='healthy again'])"],
              std::to_string(faults));
    for (const PlotWidth width : {PlotWidth::kWide, PlotWidth::kNarrow}) {
      const Document svg(name + ".svg", report::plot(outcome.hosts[0], width));
      const double right = std::stod(svg["string(/*/@width)"]);
      std::map<double, double> row_ends;
      std::istringstream labels(svg["//*[@class='fault-name' or @class='switch-name']"]);
      for (std::string label; std::getline(labels, label);) {
        double x = 0, y = 0;
        char words[64];
        ASSERT_EQ(std::sscanf(label.c_str(), R"(<text %*s x="%lf" y="%lf">%63[^<])", &x, &y, words),
                  3);
        EXPECT_GE(x, row_ends[y]) << label;
        const std::size_t letters = words[0] == '&' ? std::string(words).size() - 5  // "&#xD7;"
                                                    : cli::columns_of(words);
        row_ends[y] = x + 6.5 * static_cast<double>(letters);
        EXPECT_LE(row_ends[y], right) << label;
      }
      EXPECT_GE(row_ends.size(), 2u);
    }
  }
}

TEST(Plot, OneBadIntervalShowsInALongRun) {
  HostOutcome host = samples::host("a", 1h, 0);
  const std::string calm = report::plot(host, PlotWidth::kNarrow);
  for (std::size_t index = 1500; index < 1512; ++index) {
    const double rate = std::exchange(host.points[index].bytes_per_s, 0);
    EXPECT_TRUE(report::plot(host, PlotWidth::kNarrow) != calm) << index;
    host.points[index].bytes_per_s = rate;
  }
}

TEST(Series, TicksAreRound) {
  EXPECT_EQ(labels_of(report::time_axis(10.3, 5)), "0 s, 5 s, 10 s");
  EXPECT_EQ(labels_of(report::time_axis(0.7, 5)), "0 s, 0.2 s, 0.4 s, 0.6 s");
  EXPECT_EQ(labels_of(report::time_axis(3600, 5)), "0 min, 15 min, 30 min, 45 min, 60 min");
  EXPECT_EQ(labels_of(report::rate_axis(1.2e9, 5, "B/s")), "0, 500 MB/s, 1 GB/s, 1.5 GB/s");
  EXPECT_EQ(labels_of(report::latency_axis(14e-6, 0.01, 6)), "10 us, 100 us, 1 ms, 10 ms");
}

TEST(Series, ThePathChangesAtTheSwitchAndNotAtTheNextPoint) {
  const std::vector<report::PathUse> uses = report::path_uses(samples::host("a", 10s, 1));
  ASSERT_EQ(uses.size(), 2u);
  ASSERT_EQ(uses[0].intervals.size(), 2u);
  ASSERT_EQ(uses[1].intervals.size(), 1u);
  EXPECT_EQ(uses[0].intervals[0].from, 0s);
  EXPECT_EQ(uses[0].intervals[0].until, 2016ms);
  EXPECT_EQ(uses[1].intervals[0].from, 2016ms);
  EXPECT_EQ(uses[1].intervals[0].until, 8s);
  EXPECT_EQ(uses[0].intervals[1].until, 10s);
}

}  // namespace
}  // namespace dts::drill
