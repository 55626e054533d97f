// The supervisor's side of a matrix product, and what the workers do before its first panel.
//
// For each group of 16 columns, and inside that for each panel of K, the supervisor loads 512 bytes of weights into
// the AMP and launches the workers. Their pointers stay in their registers from one launch to the next.

// A product record, one for each variant. The first three fields are the workers' entries.
        .set FIRST, 0
        .set MIDDLE, 1
        .set LAST, 2
        .set SHARES, 3          // Six records of rows, one for each worker.
        .set WEIGHT_STEP, 4     // Bytes from one column group to the next.
        .set WEIGHT_SKIP, 5     // Bytes from the end of a matrix's column groups to the next matrix.
        .set LEFT_STEP, 6       // Bytes from one matrix to the next.
        .set RESULT_STEP, 7
// These count halves.
        .set MIDDLES, 16        // Panels between the first and the last.
        .set HAS_LAST, 17       // 0 if the first panel is the only one.
        .set MORE_GROUPS, 18
        .set MORE_MATRICES, 19

// A share of rows.
        .set OFFSET, 0          // A half: the bytes before the share in a panel of the left operand.
        .set TRIPS, 1           // A half: the count of the inner loop, or -1 for a worker with no rows.
        .set STRIDES, 1
        .set JUMP, 2            // Bytes that take the left operand's pointer to its next panel.
        .set GROUP_STEP, 3      // Bytes from one column group of the result to the next.

        .section .bss.gemm
        .p2align 2
arguments:
        .space 12
        .set RESULT, 0
        .set LEFT, 1
        .set ENTRY, 2

// Leaves m2 and m3 at the worker's rows of the left operand and the result, and the rest of its share in m4 to m7.
        .macro START name, wide
        .section .text.\name
        .worker
        .p2align 2
\name:
        setzi $m0, arguments
        ldz16 $m1, $m13, $mzero, OFFSET
        ld32 $m2, $m0, $mzero, LEFT
        add $m2, $m2, $m1
        ld32 $m3, $m0, $mzero, RESULT
        .rept 1 + \wide
        add $m3, $m3, $m1
        .endr
        lds16 $m4, $m13, $mzero, TRIPS
        ld32 $m5, $m13, $mzero, STRIDES
        ld32 $m6, $m13, $mzero, JUMP
        ld32 $m7, $m13, $mzero, GROUP_STEP
        ld32 $m0, $m0, $mzero, ENTRY
        br $m0
        .endm

        START start_narrow, 0
        START start_wide, 1

// m2 is the result, m3 the left operand, m4 the weights, and m5 + m6 the product record.
// `units` lists the AMP unit that takes each column of a panel.
        .macro PRODUCT name, start, interleaved, units:vararg
        .section .text.\name
        .supervisor
        .p2align 2
        .globl \name
\name:
        setzi $m1, arguments
        ldz16 $m7, $m6, $m5, MORE_MATRICES
1:      ld32 $m0, $m6, $m5, FIRST
        ldz16 $m8, $m6, $m5, MIDDLES
        ldz16 $m9, $m6, $m5, MORE_GROUPS
        st32 $m2, $m1, $mzero, RESULT
        st32 $m3, $m1, $mzero, LEFT
        st32 $m0, $m1, $mzero, ENTRY
        setzi $m0, \start
        ldz16 $m1, $m6, $m5, HAS_LAST
        ld32 $m2, $m6, $m5, WEIGHT_STEP
        ld32 $m3, $m6, $m5, SHARES
2:      put $CCCSLOAD, $m4
3:      sync 2
        .irp unit, \units
        .if \interleaved
        ld128putcs 4 * \unit
        ld128putcs 4 * \unit + 2
        .else
        .irp quarter, 0, 1, 2, 3
        ld64putcs 4 * \unit + \quarter
        .endr
        .endif
        .endr
        runall $m0, $m3, 4
        // From here to the next `sync` runs while the last workers exit.
        ld32 $m0, $m6, $m5, MIDDLE
        brnzdec $m8, 3b
        ld32 $m0, $m6, $m5, LAST
        brnzdec $m1, 3b
        add $m4, $m4, $m2
        ld32 $m0, $m6, $m5, FIRST
        ldz16 $m8, $m6, $m5, MIDDLES
        ldz16 $m1, $m6, $m5, HAS_LAST
        brnzdec $m9, 2b
        brnzdec $m7, 4f
        sync 2
        br $m10
4:      setzi $m1, arguments
        ld32 $m0, $m6, $m5, WEIGHT_SKIP
        ld32 $m8, $m6, $m5, RESULT_STEP
        ld32 $m9, $m6, $m5, LEFT_STEP
        ld32 $m2, $m1, $mzero, RESULT
        ld32 $m3, $m1, $mzero, LEFT
        add $m4, $m4, $m0
        add $m2, $m2, $m8
        add $m3, $m3, $m9
        sync 2
        bri 1b
        .endm

// In this order of units, the columns of an f16 result come out in their natural order.
        PRODUCT gemm_narrow_interleaved, start_narrow, 1, 0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15
        PRODUCT gemm_narrow_standard, start_narrow, 0, 0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15
        PRODUCT gemm_wide_interleaved, start_wide, 1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
        PRODUCT gemm_wide_standard, start_wide, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15

// Runs a product that one record cannot describe. m6 + m5 points to the address of a list of pieces, each of four
// words: the offset of its record from m6, then offsets into the three operands. A zero ends the list. m7 is the
// routine that runs a record.
        .section .text.gemm_pieces
        .supervisor
        .p2align 2
        .globl gemm_pieces
gemm_pieces:
        add $m11, $m11, -24
        ld32 $m0, $m6, $m5, 0
        st32 $m2, $m11, $mzero, 0
        st32 $m3, $m11, $mzero, 1
        st32 $m4, $m11, $mzero, 2
        st32 $m7, $m11, $mzero, 3
        st32 $m10, $m11, $mzero, 4
1:      ld32 $m5, $m0, $mzero, 0
        ld32 $m1, $m0, $mzero, 1
        ld32 $m8, $m0, $mzero, 2
        ld32 $m9, $m0, $mzero, 3
        add $m0, $m0, 16
        ld32 $m2, $m11, $mzero, 0
        ld32 $m3, $m11, $mzero, 1
        ld32 $m4, $m11, $mzero, 2
        ld32 $m7, $m11, $mzero, 3
        brz $m5, 3f
        setzi $m10, 2f
        st32 $m0, $m11, $mzero, 5
        add $m2, $m2, $m1
        add $m3, $m3, $m8
        add $m4, $m4, $m9
        br $m7
2:      ld32 $m0, $m11, $mzero, 5
        bri 1b
3:      ld32 $m10, $m11, $mzero, 4
        add $m11, $m11, 24
        br $m10
