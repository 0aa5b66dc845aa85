"""Groups the C++ files that can be compiled as one unit, and prints a line for each group.

A group is from one directory, and no two of its files declare the same name at the left margin.
"""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

GROUP_FILES_MAX = 16
DECLARATION = re.compile(
    r"(?!namespace|template|static_assert|using namespace|TEST|INSTANTIATE)[a-zA-Z\[]")


@dataclass
class Group:
    directory: Path
    files: list[str] = field(default_factory=list)
    names: set[str] = field(default_factory=set)


def declared_names(text: str) -> set[str]:
    """A guess from the layout. A wrong one costs only time, since `tidy` splits a failing group."""
    names = set()
    for line in filter(DECLARATION.match, text.splitlines()):
        line = re.sub(r"^\[\[[^]]*\]\] ", "", line)
        head = re.split(r" final| : | = |[({;\[]", line)[0].rstrip(" ")
        names.add(re.split(r"[ *&]", head)[-1])
    return {name for name in names if "::" not in name}


def main(files: list[str]) -> None:
    groups: list[Group] = []
    for file in files:
        directory, names = Path(file).parent, declared_names(Path(file).read_text())
        for group in groups:
            if (group.directory == directory and len(group.files) < GROUP_FILES_MAX
                    and group.names.isdisjoint(names)):
                break
        else:
            groups.append(group := Group(directory))
        group.files.append(file)
        group.names |= names
    for group in groups:
        print(*group.files)


if __name__ == "__main__":
    main(sys.argv[1:])
