// The routines that every program's own code calls. runtime.py gives their arguments and their laws.

        .macro ROUTINE name
        .section .text.\name
        .supervisor
        .p2align 3
        .globl \name
\name:
        .endm

        .section .bss.runtime
        .p2align 2
arguments:
        .space 12

        .allow_optimizations

        ROUTINE ipu_stack_static_worker_barrier
        setzi $m0, 1f
        runall $m0, $m11, 0
        sync 2
        br $m7
        .worker
1:      exitz $mzero

// Each store is a trip behind its loads, which hides their latency.
        ROUTINE ipu_stack_static_patch_row
        add $m5, $m5, -1
        bri 2f
1:      st32 $m1, $m2, $m0, 0
2:      ld32step $m0, $mzero, $m3+=, 1
        ld32step $m1, $mzero, $m4+=, 1
        brnzdec $m5, 1b
        st32 $m1, $m2, $m0, 0
        br $m9

// Worker w patches words w, w + 6 and so on. It starts with m13 at the first of its offsets.
        ROUTINE ipu_static_patch_row_workers
        setzi $m1, arguments
        setzi $m0, 1f
        sub $m4, $m4, $m3
        add $m5, $m5, 5
        st32 $m2, $m1, $mzero, 0
        st32 $m4, $m1, $mzero, 1
        st32 $m5, $m1, $mzero, 2
        runall $m0, $m3, 1
        sync 2
        br $m9
        .worker
1:      setzi $m1, arguments
        ld32 $m2, $m1, $mzero, 0
        ld32 $m4, $m1, $mzero, 1
        ld32 $m5, $m1, $mzero, 2
        get $m0, $WSR
        and $m0, $m0, CSR_W_WSR__CTXTID_M1__MASK
        sub $m5, $m5, $m0
        setzi $m0, 43691        // 2^18 / 6, rounded up.
        mul $m5, $m5, $m0
        shr $m5, $m5, 18
        mov $m3, $m13
        rpt $m5, 2
        { ld32 $m1, $m4, $m3, 0; fnop }
        { ld32step $m0, $mzero, $m3+=, 6; fnop }
        { st32 $m1, $m2, $m0, 0; fnop }
        exitz $mzero

// Worker w clears items w, w + 6 and so on. It starts with m13 at the first of them.
        ROUTINE ipu_stack_fill_zero_u64
        setzi $m1, arguments
        setzi $m0, 1f
        st32 $m3, $m1, $mzero, 0
        st32 $m4, $m1, $mzero, 1
        runall $m0, $m2, 2
        sync 2
        br $m10
        .worker
1:      setzi $m1, arguments
        ld32 $m3, $m1, $mzero, 0
        ld32 $m4, $m1, $mzero, 1
        get $m0, $WSR
        and $m0, $m0, CSR_W_WSR__CTXTID_M1__MASK
        cmpult $m0, $m0, $m4
        add $m3, $m3, $m0
        mov $m2, $m13
        rpt $m3, 0
        { st64step $azeros, $mzero, $m2+=, 6; fnop }
        exitz $mzero

// The resume word is zero, which halts the tile, unless the host's programs are running.
        ROUTINE ipu_stack_static_complete
        setzi $m1, COMPLETION_WORD
        setzi $m2, 1
        ld32 $m0, $m1, $mzero, (RESUME_WORD - COMPLETION_WORD) / 4
        st32 $m2, $m1, $mzero, 0
        br $m0
