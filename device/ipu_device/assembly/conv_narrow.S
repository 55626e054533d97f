// The workers' side of an f16 convolution. It follows the text of gemm_narrow.S, whose pipeline and macros it uses.
//
// A launch takes one tap of one panel of channels. A worker's rows are a run of output pixels. They differ from a
// GEMM's in two ways: the left operand's rows are a stride apart, and a table says where the next launch starts.
//
// m6 points to two words: what to add to m2 to reach the run's first input, and the table, which m8 then follows.
// The stride fields in m5 are: the step back to the run's first sum; the step from a pixel's last word to the next
// pixel; and the step back to the run's first input.

        .set NEXT_PIXEL, 2
        .set FIRST_PIXEL, 3

        .macro TAP name, amp, first, last, sums, next
        ENTRY \name
        .if \first
        ld32 $m9, $m6, $mzero, 0
        ld32 $m8, $m6, $mzero, 1
        add $m9, $m9, $m2
        add $m10, $m3, 32
        { tapack $m0:1, $m9, $m10, $m3; setzi $a0, 1 << CSR_W_FP_CLR__ZAACC__SHIFT }
        { add $m3, $m3, $m7; uput $FP_CLR, $a0 }
        { ld2x64pace $a0:1, $a2:3, $m0:1+=, $m5, 0; fnop }
        FILL \amp, 0, $azeros
        FILL \amp, 1, $azeros
        { ld2x64pace $a0:1, $a2:3, $m0:1+=, $m5, NEXT_PIXEL; \amp $azeros, $a0:1, $azeros, TAMP_F16V4_E4_P2 }
        FILL \amp, 3, $azeros
        { ld2x64pace $a0:1, $a2:3, $m0:1+=, $m5, 0; \amp $a4:5, $a0:1, $azeros, TAMP_F16V4_E4_P0 }
        { ld2x64pace $a0:1, $a2:3, $m0:1+=, $m5, 0; \amp $a6:7, $a0:1, $azeros, TAMP_F16V4_E4_P1 }
        .else
        STEP \amp, 0, $a4:5, \sums
        STEP \amp, 1, $a6:7, \sums
        STEP \amp, 2, $a4:5, \sums, NEXT_PIXEL
        STEP \amp, 3, $a6:7, \sums
        STEP \amp, 0, $a4:5, \sums
        STEP \amp, 1, $a6:7, \sums, WRAP_RESULTS
        .endif
        { rpt $m4, 3; fnop }
        STEP \amp, 2, $a4:5, \sums, NEXT_PIXEL
        STEP \amp, 3, $a6:7, \sums
        STEP \amp, 0, $a4:5, \sums
        STEP \amp, 1, $a6:7, \sums

        STEP \amp, 2, $a4:5, \sums, WRAP_SUMS + NEXT_PIXEL
        STEP \amp, 3, $a6:7, \sums
        STEP \amp, 0, $a4:5, \next
        STEP \amp, 1, $a6:7, \next
        STEP \amp, 2, $a4:5, \next, FIRST_PIXEL
        .if \last
        FINISH \amp
        .else
        ld32step $m9, $mzero, $m8+=, 1
        add $m0, $m0, $m9
        STEP \amp, 3, $a6:7, \next
        .endif
        exitz $mzero
        .endm

        TAP conv_f16_first, f16v4hihov4amp, 1, 0, $azeros, $a2:3
        TAP conv_f16_middle, f16v4hihov4amp, 0, 0, $a2:3, $a2:3
        TAP conv_f16_last, f16v4hihov4amp, 0, 1, $a2:3, $azeros
        TAP conv_f16_only, f16v4hihov4amp, 1, 1, $azeros, $azeros
