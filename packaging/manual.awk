# Prints dts.1, made from the help of the program `dts`, so that the two cannot differ.

function roff(text) {
  gsub(/\\/, "\\e", text)
  gsub(/-/, "\\-", text)
  gsub(/'/, "\\(aq", text)
  while (sub(/`/, "\\fB", text)) sub(/`/, "\\fR", text)
  return "\\&" text
}

function item(term, text) { print ".TP\n.B " roff(term) "\n" roff(text) }

# A line under "Options:" begins an option, or else goes on with the help of the last.
function option(line) {
  if (line !~ /^  -/) {
    sub(/^ +/, "", line)
    print roff(line)
    return
  }
  line = substr(line, 3)
  match(line, /^-[^ ]+( [^ ]+)?/)
  item(substr(line, 1, RLENGTH), trimmed(substr(line, RLENGTH + 1)))
}

function trimmed(text) {
  gsub(/^ +| +$/, "", text)
  return text
}

function command(name,    help, line, part) {
  help = dts " " name " --help"
  while ((help | getline line) > 0) {
    if (sub(/^Usage: /, "", line)) print ".SS " roff(line)
    else if (line == "Options:") part = line
    else if (line == "Examples:") { part = line; print ".PP\nExamples:\n.RS\n.nf" }
    else if (line == "" || line ~ /^  (--config |-h )/) continue
    else if (part == "Options:") option(line)
    else print roff(trimmed(line))
  }
  print ".fi\n.RE"
  if (close(help) != 0 || part != "Examples:") exit 1
}

BEGIN {
  overview = dts " --help"
  while ((overview | getline line) > 0) {
    if (line ~ /^[A-Z][a-z]+:$/) part = line
    else if (part == "Commands:" && split(line, words) > 0) names[++count] = words[1]
  }
  if (close(overview) != 0 || count == 0) exit 1

  print ".TH DTS 1 \"\" \"dts " version "\"\n.nh\n.ad l"
  print ".SH NAME\ndts \\- run, check and drill RDMA connections that fail over"
  print ".SH SYNOPSIS\n.B dts\n.I COMMAND\n.RI [ OPTIONS ]"
  print ".SH OPTIONS"
  item("--config FILE", "the config file, for any command")
  item("--version", "print the version")
  item("-h, --help", "print the commands, or after a command its help")
  print ".SH COMMANDS"
  for (i = 1; i <= count; i++) command(names[i])
  print ".SH ENVIRONMENT"
  item("DTS_CONFIG", "the config file, unless --config names one; by default /etc/dts/dts.yaml")
  item("DTS_LOG", "the level of the log on standard error, such as info")
  item("DTS_RUN_DIR", "where processes keep what `dts stat`, `switch` and `drill` look for")
  print ".SH EXIT STATUS\n0 on success, 1 on a failure, 2 for a wrong command line,"
  print "and 5 if all that failed was the writing of a report,"
  print "unless the command says otherwise above."
  print ".SH FILES\nUnder the installation's prefix, which is /usr for the packages:"
  item("share/dts/", "example configs, drills and Prometheus alerts")
  item("share/doc/dts/", "the manual; start at README.md")
  item("lib/dts/libdts_preload.so", "the shim that `dts run` preloads")
  item("lib/dts/dts-helper", "the process that carries its streams")
  print ".SH SEE ALSO"
  print roff("`dts-qualify --help`, which tells how to test the NICs of two hosts.")
}
