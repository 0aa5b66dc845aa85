# Prints "PASS|FAIL|SKIP target case" for each case in a GoogleTest or Bazel XML report.

function attribute(key) {
  if (!match($0, " " key "=\"[^\"]*\"")) return ""
  return substr($0, RSTART + length(key) + 3, RLENGTH - length(key) - 4)
}

function finish_case() {
  if (verdict != "") print verdict, target, name
  verdict = ""
}

BEGIN { RS = "<" }

# Quoted test output may look like markup.
/^!\[CDATA\[/ { quoted = 1 }
quoted {
  if (index($0, "]]>")) quoted = 0
  next
}

/^testcase / {
  finish_case()
  name = attribute("name")
  if (attribute("classname") != "") name = attribute("classname") "." name
  verdict = attribute("status") == "notrun" ? "SKIP" : "PASS"
}
/^skipped[ >\/]/ && verdict == "PASS" { verdict = "SKIP" }
/^(failure|error)[ >\/]/ && verdict != "" { verdict = "FAIL" }
/^\/testsuite>/ { finish_case() }
END { finish_case() }
