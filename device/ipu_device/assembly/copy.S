// Copies inside one tile, from a table of descriptors that copy_tables.py describes.
//
// m2 is the destination, m3 the source, m4 the table and m5 one less than its number of descriptors. A descriptor
// names a loop, and has rounds of six entries, one for each worker. The compiler has chosen them so that no two
// workers of a round write the same word.

// A descriptor's header. The first two fields count halves.
        .set LOOP, 0
        .set MORE_ROUNDS, 1
        .set SOURCE_STEP, 1
        .set STEP, 2
        .set SOURCE_LINE, 3
        .set LINE, 4
        .set SOURCE_INNER, 5
        .set INNER, 6
        .set HEADER_BYTES, 28

// An entry. The last two fields count halves.
        .set SOURCE, 0
        .set DESTINATION, 1
        .set ITEMS, 4
        .set MORE_LINES, 5
        .set ENTRY_WORDS, 3

// The arguments are the source, the destination and this.
        .set HEADER, 2

        .supervisor
        ldz16 $m0, $m4, $mzero, LOOP
        setzi $m6, arguments
        setzi $m7, loops
        ldz16 $m1, $m4, $mzero, MORE_ROUNDS
        add $m8, $m4, HEADER_BYTES
        ld32 $m0, $m7, $mzero, $m0
        st32 $m3, $m6, $mzero, SOURCE
        st32 $m2, $m6, $mzero, DESTINATION
1:      st32 $m4, $m6, $mzero, HEADER
2:      runall $m0, $m8, ENTRY_WORDS
        add $m8, $m8, 24 * ENTRY_WORDS
        brnzdec $m1, 3f
        brnzdec $m5, 4f
        sync 2
        br $m10
3:      sync 2
        bri 2b
4:      ldz16 $m0, $m8, $mzero, LOOP
        ldz16 $m1, $m8, $mzero, MORE_ROUNDS
        mov $m4, $m8
        add $m8, $m8, HEADER_BYTES
        ld32 $m0, $m7, $mzero, $m0
        sync 2
        bri 1b

        .worker
        .allow_optimizations

// m2 and m3 are the operands plus the lines done so far, m8 and m9 the offsets from them, m4 and m5 the steps between
// items, m6 the items of a line, and m7 the lines to come.
        .macro BEGIN name
\name:
        ldz16 $m6, $m13, $mzero, ITEMS
        brz $m6, idle
        setzi $m0, arguments
        ld32 $m1, $m0, $mzero, HEADER
        ld32 $m2, $m0, $mzero, SOURCE
        ld32 $m3, $m0, $mzero, DESTINATION
        ld32 $m4, $m1, $mzero, SOURCE_STEP
        ld32 $m5, $m1, $mzero, STEP
        ldz16 $m7, $m13, $mzero, MORE_LINES
        .endm

        .macro LINE_START
1:      ld32 $m8, $m13, $mzero, SOURCE
        ld32 $m9, $m13, $mzero, DESTINATION
        .endm

        .macro END
        brnzdec $m7, 2f
        exitz $mzero
2:      ld32 $m0, $m1, $mzero, SOURCE_LINE
        add $m2, $m2, $m0
        ld32 $m0, $m1, $mzero, LINE
        add $m3, $m3, $m0
        bri 1b
        .endm

idle:   exitz $mzero

// Loads and stores in one instruction, so the operands must lie in different banks. m5 holds both steps.
        BEGIN paced
        add $m6, $m6, -1
        LINE_START
        add $m8, $m8, $m2
        add $m9, $m9, $m3
        ld64step $a0:1, $mzero, $m8+=, $m4
        tapack $m10:11, $m8, $mzero, $m9
        rpt $m6, 0
        { ldst64pace $a0:1, $a0:1, $m10:11+=, $m5, 0b1001; fnop }
        st64pace $a0:1, $m10:11+=, $m5, 0
        END

        .macro PLAIN name, bits, register
        BEGIN \name
        LINE_START
        rpt $m6, 1
        { ld\bits\()step \register, $m2, $m8+=, $m4; fnop }
        { st\bits\()step \register, $m3, $m9+=, $m5; fnop }
        END
        .endm

        PLAIN longs, 64, $a0:1
        PLAIN words, 32, $a0

// Each word is gathered from two halves that lie m10 apart.
        BEGIN halves
        ld32 $m10, $m1, $mzero, SOURCE_INNER
        LINE_START
        rpt $m6, 3
        { ldb16step $a0, $m2, $m8+=, $m10; fnop }
        { ldb16step $a1, $m2, $m8+=, $m4; fnop }
        { nop; sort4x16lo $a0, $a0, $a1 }
        { st32step $a0, $m3, $m9+=, $m5; fnop }
        END

// Each word is gathered from four bytes that lie m10 apart.
        BEGIN bytes
        ld32 $m10, $m1, $mzero, SOURCE_INNER
        LINE_START
        rpt $m6, 6
        { ldb8step $a0, $m2, $m8+=, $m10; fnop }
        { ldb8step $a1, $m2, $m8+=, $m10; fnop }
        { ldb8step $a2, $m2, $m8+=, $m10; shuf8x8lo $a0, $a0, $a1 }
        { ldb8step $a3, $m2, $m8+=, $m4; fnop }
        { nop; shuf8x8lo $a2, $a2, $a3 }
        { nop; sort4x16lo $a0, $a0, $a2 }
        { st32step $a0, $m3, $m9+=, $m5; fnop }
        END

// There is no store of less than a word, so each item replaces the bits of its word that the mask in a2 selects.
        .macro MERGE name, bits
        BEGIN \name
        ld32 $a2, $m1, $mzero, INNER
        LINE_START
        rpt $m6, 4
        { ldb\bits\()step $a0, $m2, $m8+=, $m4; fnop }
        { ld32 $a1, $m3, $m9, 0; and $a0, $a0, $a2 }
        { nop; andc $a1, $a1, $a2 }
        { nop; or $a0, $a0, $a1 }
        { st32step $a0, $m3, $m9+=, $m5; fnop }
        END
        .endm

        MERGE half, 16
        MERGE byte, 8

// Each item is a square of 4 x 4 halves, which the accumulators turn over. Its rows lie m10 and m11 apart.
        BEGIN squares
        ld32 $m10, $m1, $mzero, SOURCE_INNER
        ld32 $m11, $m1, $mzero, INNER
        LINE_START
        rpt $m6, 9
        { ld64step $a0:1, $m2, $m8+=, $m10; fnop }
        { ld64step $a2:3, $m2, $m8+=, $m10; fnop }
        { ld64step $a0:1, $m2, $m8+=, $m10; f16v4istacc $azeros, $a0:1, $a2:3, 0 }
        { ld64step $a2:3, $m2, $m8+=, $m4; fnop }
        { nop; f16v4istacc $azeros, $a0:1, $a2:3, 1 }
        { nop; f16v4stacc $a0:1, 0 }
        { st64step $a0:1, $m3, $m9+=, $m11; f16v4stacc $a0:1, 1 }
        { st64step $a0:1, $m3, $m9+=, $m11; f16v4stacc $a0:1, 1 }
        { st64step $a0:1, $m3, $m9+=, $m11; f16v4stacc $a0:1, 1 }
        { st64step $a0:1, $m3, $m9+=, $m5; fnop }
        END

        .section .rodata.copy
        .p2align 2
loops:  .word paced, longs, words, halves, bytes, half, byte, squares

        .section .bss.copy
        .p2align 2
arguments:
        .space 12
