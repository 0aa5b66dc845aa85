"""How the code that runs in every preloaded process is compiled."""

SHIM_COPTS = [
    # After a system call the caches are cold, and each call between files shows.
    "-flto",
    "-fno-plt",
    "-fno-exceptions",
    "-fno-rtti",
    "-fno-threadsafe-statics",
    "-fvisibility=hidden",
    # The types of libc's functions are template arguments here.
    "-Wno-ignored-attributes",
]
