// The workers' side of an f32 product: one launch streams a worker's rows through one panel of weights.
//
// The second set of units works one instruction late, so the pipeline cannot stay full while the weights change, and
// every launch fills and drains it. AMP instruction j takes element j of the left operand and word j + 8 of the partial
// sums, and gives word j - 8 of the results. Bundle j loads the pair that holds element j + 1, and word j + 9, and
// stores word j - 10. The last trip of the loop reads past the worker's rows; what it reads never reaches a result.
//
// m0:1 packs the three pointers, and m8 and m9 are the starts of this panel's rows. m2 to m7 are as gemm.S leaves them.
//
// With `taps`, the code is a convolution's, and m6 is as conv_narrow.S describes. m10 then follows the table, and the
// second stride field is the step from a pixel's last word to the next pixel.

        .set STAY, 1            // The first stride field is zero: each pair of elements is loaded twice.
        .set NEXT_PIXEL, 2

        .macro LOADS phase, odd, first, second, sums, select
        { ld2x64pace $a0:1, $a2:3, $m0:1+=, $m5, \select; f32sisov2amp $a4:5, \first, \sums, TAMP_F32_E4_P\phase }
        { ld2x64pace $a0:1, $a2:3, $m0:1+=, $m5, STAY; f32sisov2amp $a6:7, \second, \sums, TAMP_F32_E4_P\odd }
        .endm

        .macro STEPS phase, odd, sums, select=0
        { ld2xst64pace $a0:3, $a4:5, $m0:1+=, $m5, \select; f32sisov2amp $a4:5, $a0, \sums, TAMP_F32_E4_P\phase }
        { ld2xst64pace $a0:3, $a6:7, $m0:1+=, $m5, STAY; f32sisov2amp $a6:7, $a1, \sums, TAMP_F32_E4_P\odd }
        .endm

        .macro DRAINS phase, odd
        { st64pace $a4:5, $m0:1+=, $m5, 0; f32sisov2amp $a4:5, $azero, $azeros, TAMP_F32_E4_P\phase }
        { st64pace $a6:7, $m0:1+=, $m5, 0; f32sisov2amp $a6:7, $azero, $azeros, TAMP_F32_E4_P\odd }
        .endm

// A launch enters 8 bytes later if every worker has rows. `first` is 1 for a first panel, or 2 if that adds to the result.
        .macro PANEL name, first, sums, taps=0
        .section .text.\name
        .worker
        .p2align 3
        .globl \name
\name:
        { brneg $m4, 1f; fnop }
        .if \first
        .if \taps
        { ld32 $m8, $m6, $mzero, 0; fnop }
        ld32 $m10, $m6, $mzero, 1
        add $m8, $m8, $m2
        .else
        { mov $m8, $m2; fnop }
        .endif
        { mov $m9, $m3; fnop }
        { add $m3, $m3, $m7; uput $TAS, $azero }
        .else
        .if \taps
        { ld32step $m0, $mzero, $m10+=, 1; fnop }
        { add $m8, $m8, $m0; uput $TAS, $azero }
        .else
        { add $m8, $m8, $m6; uput $TAS, $azero }
        .endif
        .endif
        { tapack $m0:1, $m8, $m9, $m9; setzi $a4, 1 << CSR_W_FP_CLR__ZAACC__SHIFT }
        { ld2x64pace $a0:1, $a2:3, $m0:1+=, $m5, STAY; uput $FP_CLR, $a4 }
        .if \first - 1
        LOADS 0, 1, $azero, $azero, \sums, STAY
        LOADS 2, 3, $azero, $azero, \sums, STAY
        LOADS 4, 5, $azero, $azero, \sums, STAY
        LOADS 6, 7, $azero, $azero, \sums, STAY
        .endif
        LOADS 0, 1, $a0, $a1, \sums, 0
        LOADS 2, 3, $a0, $a1, \sums, 0
        LOADS 4, 5, $a0, $a1, \sums, 0
        LOADS 6, 7, $a0, $a1, \sums, NEXT_PIXEL * \taps
        LOADS 0, 1, $a0, $a1, \sums, 0
        { rpt $m4, 7; fnop }
        STEPS 2, 3, \sums
        STEPS 4, 5, \sums
        STEPS 6, 7, \sums, NEXT_PIXEL * \taps
        STEPS 0, 1, \sums

        DRAINS 2, 3
        DRAINS 4, 5
        DRAINS 6, 7
        st64pace $a4:5, $m0:1+=, $m5, 0
        st64pace $a6:7, $m0:1+=, $m5, 0
1:      exitz $mzero
        .endm

        PANEL gemm_f32_first, 1, $azeros
        PANEL gemm_f32_add_first, 2, $a2:3
        PANEL gemm_f32_later, 0, $a2:3
        PANEL conv_f32_first, 1, $azeros, 1
        PANEL conv_f32_later, 0, $a2:3, 1
