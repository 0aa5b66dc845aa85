// The style sheets. They hold no '<' and no '&', so they read the same as HTML and as XML.
#pragma once

#include <string_view>

namespace dts::drill::report {

// Inside a page these rules reach every element, so each is tied to the plot's class.
inline constexpr std::string_view kPlotStyle = R"css(
.dts-plot{--paper:#fff;--ink:#1c2128;--soft:#57606a;--grid:#8c959f;--blue:#0b62c4;--red:#c22b2b;
--violet:#7a4fc9;--teal:#0f7b6c;--amber:#b86e00;font:12px system-ui,sans-serif}
@media screen and (prefers-color-scheme:dark){.dts-plot{--paper:#161b22;--ink:#e6edf3;
--soft:#a2acb7;--grid:#6e7681;--blue:#62aaff;--red:#ff8078;--violet:#b999ff;--teal:#45c4b0;
--amber:#e3a63b}}
.dts-plot .paper{fill:var(--paper,#fff)}
.dts-plot text{fill:var(--soft,#57606a)}
.dts-plot .end{text-anchor:end}
.dts-plot .middle{text-anchor:middle}
.dts-plot .heading{fill:var(--ink,#1c2128);font-size:13px;font-weight:600}
.dts-plot .grid{stroke:var(--grid,#8c959f);opacity:.3}
.dts-plot .axis{stroke:var(--grid,#8c959f)}
.dts-plot .fault,.dts-plot .fault-name{fill:var(--red,#c22b2b)}
.dts-plot .shade{fill:var(--red,#c22b2b);opacity:.1}
.dts-plot .rate,.dts-plot .median,.dts-plot .worst{fill:none;stroke-linejoin:round}
.dts-plot .rate{stroke:var(--blue,#0b62c4);stroke-width:1.5}
.dts-plot .rate-area{fill:var(--blue,#0b62c4);opacity:.12}
.dts-plot .median{stroke:var(--ink,#1c2128);stroke-width:2}
.dts-plot .worst{stroke:var(--violet,#7a4fc9);stroke-width:1}
.dts-plot .lane{fill:var(--grid,#8c959f);opacity:.14}
.dts-plot .preferred{fill:var(--teal,#0f7b6c)}
.dts-plot .standby{fill:var(--amber,#b86e00)}
.dts-plot .switch,.dts-plot .switch-name{fill:var(--ink,#1c2128)}
.dts-plot .switch-line{stroke:var(--soft,#57606a);stroke-dasharray:3 3}
)css";

inline constexpr std::string_view kPageStyle = R"css(
:root{color-scheme:light dark;--page:#f5f6f8;--card:#fff;--ink:#1c2128;--soft:#57606a;
--rule:#d8dee4;--good:#17752f;--bad:#c22b2b;--unsure:#8f5c00}
@media screen and (prefers-color-scheme:dark){:root{--page:#0d1117;--card:#161b22;--ink:#e6edf3;
--soft:#a2acb7;--rule:#30363d;--good:#56d364;--bad:#ff8078;--unsure:#e3b341}}
*{box-sizing:border-box}
body{margin:0;background:var(--page);color:var(--ink);font:15px/1.45 system-ui,sans-serif;
overflow-wrap:anywhere}
main{max-width:994px;margin:0 auto;padding:20px 16px}
header,.card{background:var(--card);border:1px solid var(--rule);border-radius:8px;
padding:16px 20px;margin:0 0 14px}
header{border-left:8px solid var(--tone)}
h1{font-size:26px;line-height:1.2;margin:0}
h1 .mark{margin-right:10px}
h2{font-size:18px;margin:0;display:inline}
h3{font-size:15px;margin:22px 0 4px}
p{margin:6px 0 0}
a{color:inherit}
summary{cursor:pointer}
details details summary{padding:6px 0;color:var(--soft)}
.reason{font-size:17px}
.soft,dt,th,footer{color:var(--soft)}
footer{font-size:13px}
.pass,.met{--tone:var(--good)}
.fail,.missed{--tone:var(--bad)}
.aborted,.inconclusive,.unproven{--tone:var(--unsure)}
.not_run{--tone:var(--soft)}
.mark{color:var(--tone);font-weight:700;white-space:nowrap}
dl{display:flex;flex-wrap:wrap;gap:12px 36px;justify-content:space-between}
dt{font-size:13px}
dd{margin:0;font-size:19px;font-weight:600}
dd.soft{font-weight:400}
dd.fail{color:var(--tone)}
.dts-plot{display:block;width:100%;height:auto;margin-top:10px}
.dts-plot.narrow{display:none}
table{width:100%;border-collapse:collapse;font-size:14px;font-variant-numeric:tabular-nums}
th{font-size:13px;font-weight:400;text-align:left;white-space:nowrap}
th,td{padding:5px 20px 5px 0;vertical-align:top}
td{border-top:1px solid var(--rule)}
td.short{white-space:nowrap;width:1%}
tr :is(th,td):last-child{padding-right:0}
td.name{min-width:9em}
@media screen and (max-width:700px){
main{padding:8px}
header,.card{padding:12px 10px;margin-bottom:8px}
h1{font-size:21px}
dl{justify-content:flex-start;gap:10px 28px}
.dts-plot.wide{display:none}
.dts-plot.narrow{display:block;max-width:480px}
thead,tr td:empty{display:none}
tr{display:block;border-top:1px solid var(--rule);padding:6px 0}
td,td.short{display:block;border:0;width:auto;padding:0 0 0 6.8em;position:relative;
white-space:normal}
td::before{content:attr(data-name);position:absolute;left:0;color:var(--soft)}}
@media print{
:root{color-scheme:light;--page:#fff}
body{font-size:12px}
table,th{font-size:11px}
main{padding:0}
.card{border:0;padding:8px 0}
tr,.dts-plot,header,dl{break-inside:avoid}
h3,summary,details p{break-after:avoid}
summary{list-style:none}
.card::details-content{content-visibility:visible}}
)css";

}  // namespace dts::drill::report
