// A trampoline for each name in the file NAMES. Assembling thousands takes no time, where compiling them takes seconds.
.macro trampoline name
  .section .rodata
.Lname_\name: .asciz "\name"
  .data
  .balign 8
.Lsymbol_\name: .quad 0, .Lname_\name
  .text
  .balign 4
  .globl \name
  .type \name, %function
\name:
#if defined(__x86_64__)
  movq kernvet_called@gottpoff(%rip), %r11
  leaq .Lsymbol_\name(%rip), %r10
  movq %r10, %fs:(%r11)
  jmp kernvet_forward
#elif defined(__aarch64__)
  adrp x9, :gottprel:kernvet_called
  ldr x9, [x9, :gottprel_lo12:kernvet_called]
  mrs x10, tpidr_el0
  adrp x11, .Lsymbol_\name
  add x11, x11, :lo12:.Lsymbol_\name
  str x11, [x10, x9]
  b kernvet_forward
#else
#error "The virtual GPU runs CUDA programs on x86-64 and AArch64."
#endif
  .size \name, . - \name
.endm

#include NAMES

.section .note.GNU-stack, "", %progbits
