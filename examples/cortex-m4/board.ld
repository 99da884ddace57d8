/* The addresses of QEMU's mps2-an386, with the sizes of a small microcontroller. */
MEMORY {
    flash (rx) : ORIGIN = 0x00000000, LENGTH = 64K
    ram (rw) : ORIGIN = 0x20000000, LENGTH = 16K
}

ENTRY(reset)

SECTIONS {
    .text : {
        flash_start = .;
        KEEP(*(.vectors))
        network_start = .;
        *fashion.o(.text* .rodata*)
        network_end = .;
        *(.text* .rodata*)
        flash_end = .;
    } >flash

    .data : { *(.data*) } >ram
    .bss (NOLOAD) : {
        ram_start = .;
        *(.bss*)
        . = ALIGN(4);
        stack_limit = .;
    } >ram
    stack_top = ORIGIN(ram) + LENGTH(ram);

    /DISCARD/ : { *(.ARM.exidx*) }
}

ASSERT(SIZEOF(.data) == 0, "start.S does not copy initialised variables to RAM")
