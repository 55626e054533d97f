// The workers' side of an f16 or f8 product: one launch streams a worker's rows through one panel of weights.
// The line `PANELS name, instruction` that follows this text makes the code for one type.
//
// AMP instruction i of a launch takes word i of the left operand and word i + 4 of the partial sums, and gives word
// i - 4 of the results. The pipeline stays full between the panels of a column group: a launch ends by feeding the
// next panel's first sums, and the next begins by storing this one's last results. So bundle i loads words i + 1 and
// i + 5, and stores word i - 6, and each of the three pointers wraps at its own time. Results wait one extra bundle,
// in a4:5 or a6:7, so that the load and the store are an odd number of words apart and thus in different banks.
// A worker needs three rows for a sum to be stored before it is loaded again.
//
// m0:1 packs the three pointers. m2 to m7 are as gemm.S leaves them. The stride fields in m5 are: the step back to a
// share's first word; the step to the left operand's next panel, if it is near enough to fit; and 5.

        .set WRAP_SUMS, 1 << 2
        .set WRAP_RESULTS, 1 << 4
        .set WRAP_LEFT, 2
        .set SKIP_SUMS, 3 << 2

        .worker
        .section .text.idle
        .p2align 2
idle:
        exitz $mzero

// A launch enters 8 bytes later if every worker has rows.
        .macro ENTRY name
        .section .text.\name
        .p2align 3
        .globl \name
\name:
        { brneg $m4, idle; fnop }
        .endm

        .macro FILL amp, phase, sums
        { ld2x64pace $a0:1, $a2:3, $m0:1+=, $m5, 0; \amp $azeros, $a0:1, \sums, TAMP_F16V4_E4_P\phase }
        .endm

        .macro STEP amp, phase, held, sums, select=0
        { ld2xst64pace $a0:3, \held, $m0:1+=, $m5, \select; \amp \held, $a0:1, \sums, TAMP_F16V4_E4_P\phase }
        .endm

        .macro DRAIN amp, phase, held, left=$azeros
        { st64pace \held, $m0:1+=, $m5, 0; \amp \held, \left, $azeros, TAMP_F16V4_E4_P\phase }
        .endm

// Empties the pipeline after the last panel.
        .macro FINISH amp
        DRAIN \amp, 3, $a6:7, $a0:1
        DRAIN \amp, 0, $a4:5
        DRAIN \amp, 1, $a6:7
        DRAIN \amp, 2, $a4:5
        DRAIN \amp, 3, $a6:7
        st64pace $a4:5, $m0:1+=, $m5, 0
        st64pace $a6:7, $m0:1+=, $m5, 0
        .endm

// `sums` are this panel's partial sums, and `next` those of the next panel. Either may be zeros.
// `first` is 1 for a first panel, or 2 if that adds to the result, whose first sums it must then feed in by itself.
        .macro PANEL name, amp, first, last, near, sums, next
        ENTRY \name
        .if \first
        { tapack $m0:1, $m2, $m3, $m3; setzi $a4, 1 << CSR_W_FP_CLR__ZAACC__SHIFT }
        { ld2x64pace $a0:1, $a2:3, $m0:1+=, $m5, SKIP_SUMS; uput $FP_CLR, $a4 }
        .if \first - 1
        .irp phase, 0, 1, 2, 3
        { ld64 $a2:3, $m3, $mzero, \phase + 1; \amp $azeros, $azeros, $a2:3, TAMP_F16V4_E4_P\phase }
        .endr
        .endif
        { add $m3, $m3, $m7; fnop }
        .irp phase, 0, 1, 2, 3
        FILL \amp, \phase, \sums
        .endr
        { ld2x64pace $a0:1, $a2:3, $m0:1+=, $m5, 0; \amp $a4:5, $a0:1, \sums, TAMP_F16V4_E4_P0 }
        { ld2x64pace $a0:1, $a2:3, $m0:1+=, $m5, 0; \amp $a6:7, $a0:1, \sums, TAMP_F16V4_E4_P1 }
        .else
        STEP \amp, 0, $a4:5, \sums
        STEP \amp, 1, $a6:7, \sums
        STEP \amp, 2, $a4:5, \sums
        STEP \amp, 3, $a6:7, \sums
        STEP \amp, 0, $a4:5, \sums
        STEP \amp, 1, $a6:7, \sums, WRAP_RESULTS
        .endif
        { rpt $m4, 3; fnop }
        STEP \amp, 2, $a4:5, \sums
        STEP \amp, 3, $a6:7, \sums
        STEP \amp, 0, $a4:5, \sums
        STEP \amp, 1, $a6:7, \sums

        STEP \amp, 2, $a4:5, \sums, WRAP_SUMS
        STEP \amp, 3, $a6:7, \sums
        STEP \amp, 0, $a4:5, \next
        STEP \amp, 1, $a6:7, \next
        STEP \amp, 2, $a4:5, \next, WRAP_LEFT * \near
        .if \last
        FINISH \amp
        .else
        .ifeq \near
        add $m0, $m0, $m6
        .endif
        STEP \amp, 3, $a6:7, \next
        .endif
        exitz $mzero
        .endm

// With one row, the sums never leave the worker. They are drained, which rounds them, and fed straight back in.
// Phases 1 to 3 all shift the transit accumulators alike, so a fifth instruction completes the feeding.
        .macro ROW name, amp, first, last
        ENTRY \name
        .if \first
        { mov $m8, $m2; setzi $a2, 1 << CSR_W_FP_CLR__ZAACC__SHIFT }
        { ld64 $a0:1, $m8, $mzero, 0; uput $FP_CLR, $a2 }
        .if \first - 1
        { ld64 $a2:3, $m3, $mzero, 0; fnop }
        .irp phase, 0, 1, 2
        { ld64 $a2:3, $m3, $mzero, \phase + 1; \amp $azeros, $azeros, $a2:3, TAMP_F16V4_E4_P\phase }
        .endr
        { nop; \amp $azeros, $azeros, $a2:3, TAMP_F16V4_E4_P3 }
        .endif
        .endif
        { ld64 $a2:3, $m8, $mzero, 1; \amp $azeros, $a0:1, $azeros, TAMP_F16V4_E4_P0 }
        { ld64 $a0:1, $m8, $mzero, 2; \amp $azeros, $a2:3, $azeros, TAMP_F16V4_E4_P1 }
        { ld64 $a2:3, $m8, $mzero, 3; \amp $azeros, $a0:1, $azeros, TAMP_F16V4_E4_P2 }
        { add $m8, $m8, $m6; \amp $azeros, $a2:3, $azeros, TAMP_F16V4_E4_P3 }
        .if \last
        { mov $m9, $m3; \amp $a4:5, $azeros, $azeros, TAMP_F16V4_E4_P0 }
        .irp phase, 1, 2, 3
        { st64 $a4:5, $m9, $mzero, \phase - 1; \amp $a4:5, $azeros, $azeros, TAMP_F16V4_E4_P\phase }
        .endr
        st64 $a4:5, $m9, $mzero, 3
        add $m3, $m3, $m7
        .else
        { ld64 $a0:1, $m8, $mzero, 0; \amp $a4:5, $azeros, $azeros, TAMP_F16V4_E4_P0 }
        .irp phase, 1, 2, 3, 3
        \amp $a4:5, $azeros, $a4:5, TAMP_F16V4_E4_P\phase
        .endr
        .endif
        exitz $mzero
        .endm

        .macro PANELS name, amp
        PANEL \name\()_first_far, \amp, 1, 0, 0, $azeros, $a2:3
        PANEL \name\()_first_near, \amp, 1, 0, 1, $azeros, $a2:3
        PANEL \name\()_middle_far, \amp, 0, 0, 0, $a2:3, $a2:3
        PANEL \name\()_middle_near, \amp, 0, 0, 1, $a2:3, $a2:3
        PANEL \name\()_last, \amp, 0, 1, 0, $a2:3, $azeros
        PANEL \name\()_only, \amp, 1, 1, 0, $azeros, $azeros
        PANEL \name\()_add_first_far, \amp, 2, 0, 0, $a2:3, $a2:3
        PANEL \name\()_add_first_near, \amp, 2, 0, 1, $a2:3, $a2:3
        PANEL \name\()_add_only, \amp, 2, 1, 0, $a2:3, $azeros
        ROW \name\()_add_first_row, \amp, 2, 0
        ROW \name\()_add_only_row, \amp, 2, 1
        ROW \name\()_first_row, \amp, 1, 0
        ROW \name\()_middle_row, \amp, 0, 0
        ROW \name\()_last_row, \amp, 0, 1
        ROW \name\()_only_row, \amp, 1, 1
        .endm
