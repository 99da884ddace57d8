/* All that a C library and a board's start-up code would otherwise provide. */
    .syntax unified
    .thumb

    .equ CPACR, 0xe000ed88      /* access to the coprocessors */
    .equ SYS_WRITE0, 0x04       /* semihosting: requests to the debugger, here QEMU */
    .equ SYS_EXIT, 0x18
    .equ EXIT_SUCCESS, 0x20026
    .equ EXIT_FAILURE, 0x20023

    .macro function names:vararg
    .irp name, \names
    .global \name
    .type \name, %function
\name:
    .endr
    .endm

    .section .vectors, "a"
    .word stack_top, reset, fail, fail  /* the last two are NMI and hard fault */

    .text
    function reset
    ldr r0, =CPACR
    mov r1, #0xf << 20          /* turns the FPU on */
    str r1, [r0]
    dsb
    isb
    /* Clears the stack as well as the variables, so that main() can see how deep it grew. */
    ldr r0, =ram_start
    sub r1, sp, r0
    bl __aeabi_memclr
    bl main
    cbnz r0, 1f
    ldr r1, =EXIT_SUCCESS
    b 2f
    function fail
1:  ldr r1, =EXIT_FAILURE
2:  movs r0, #SYS_EXIT
    bkpt 0xab

    function print
    mov r1, r0
    movs r0, #SYS_WRITE0
    bkpt 0xab
    bx lr

    /* (to, count) and (to, count, byte) */
    function __aeabi_memclr, __aeabi_memclr4, __aeabi_memclr8
    movs r2, #0
    function __aeabi_memset, __aeabi_memset4, __aeabi_memset8
1:  cbz r1, 2f
    subs r1, #1
    strb r2, [r0, r1]
    b 1b
2:  bx lr

    .section .rodata
    .global images
images:
    .incbin "images.bin"
