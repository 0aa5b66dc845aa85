# Groups C++ files that can be compiled as one unit, and prints a line for each group. A group is
# from one directory, and no two of its files declare the same name at the left margin.

function place(    group, name, fits) {
  if (file == "") return
  for (group = 1; group <= groups; group++) {
    fits = home[group] == directory && size[group] < 16
    for (name in names) if ((group, name) in taken) fits = 0
    if (fits) break
  }
  if (group > groups) home[++groups] = directory
  members[group] = members[group] (size[group]++ ? " " : "") file
  for (name in names) taken[group, name] = 1
  split("", names)
}

FNR == 1 {
  place()
  file = directory = FILENAME
  sub(/\/[^\/]*$/, "", directory)
}

/^[a-zA-Z[]/ && !/^(namespace|template|static_assert|using namespace|TEST|INSTANTIATE)/ {
  line = $0
  sub(/^\[\[[^]]*\]\] /, "", line)
  sub(/( final| : | = |[({;[]| {).*/, "", line)
  sub(/ +$/, "", line)
  sub(/.*[ *&]/, "", line)
  if (line !~ /::/) names[line] = 1
}

END {
  place()
  for (group = 1; group <= groups; group++) print members[group]
}
