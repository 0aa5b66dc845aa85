"""Compiler options that more than one package needs."""

# For the code that every operation runs through. Without the first, g++ inlines no exported
# function of position-independent code, not even within its own file. It would also guess the
# wrong target of a link's virtual calls, and its vectoriser spends more instructions on packing
# pairs of fields than their stores take.
HOT_COPTS = [
    "-fno-semantic-interposition",
    "-fno-devirtualize-speculatively",
    "-fno-plt",
    "-fomit-frame-pointer",
    "-fno-tree-vectorize",
]
