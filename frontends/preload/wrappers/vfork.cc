// The wrapper of vfork(). It can have no frame, since the child would overwrite it.
#include "frontends/preload/shim/libc.h"
#include "frontends/preload/shim/shim_lock.h"

#ifdef __x86_64__
namespace dts::preload {

extern "C" [[gnu::used]] void* dts_before_vfork() {
  may_have_vforked = true;
  return reinterpret_cast<void*>(libc::vfork.get());
}

asm(R"(
  .pushsection .text
  .globl vfork
  .type vfork, @function
vfork:
  .cfi_startproc
  sub $8, %rsp
  .cfi_adjust_cfa_offset 8
  call dts_before_vfork
  add $8, %rsp
  .cfi_adjust_cfa_offset -8
  jmp *%rax
  .cfi_endproc
  .popsection
)");

}  // namespace dts::preload
#endif
