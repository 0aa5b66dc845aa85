#include "frontends/preload/shim/libc.h"

#include <dlfcn.h>

namespace dts::preload::libc {

void* find_next(const char* name) { return dlsym(RTLD_NEXT, name); }

void find_safe_calls() {
#define DTS_FIND(name) name.get();
  DTS_SAFE_CALLS(DTS_FIND)
#undef DTS_FIND
}

}  // namespace dts::preload::libc
