/* Bare code that runs from its first byte. The address is wire::dump_address, and the size thaw::plan_offset. */
OUTPUT_FORMAT(binary)
SECTIONS {
  . = 0x100000000000;
  .text : { KEEP(*(.entry)) *(.text*) *(.rodata*) }
  /DISCARD/ : { *(*) }
  ASSERT(SIZEOF(.text) <= 16K, "the code overlaps the plan")
}
