// Probes of what no public source confirms. Each fills the result at m2; docs/selftest.md says how to read it.
// selftest.py adds the entry, and the instructions that the last two probes try.

// Runs `code` on worker 0 alone, with the result's address in its m11.
.macro on_a_worker code
        st32 $m2, $sp, 0
        setzi $m0, .Lworker\@
        runall $m0, $sp, 0
        sync TEXCH_SYNCZONE_LOCAL
        .pushsection .text.selftest_workers
.Lworker\@:
        get $m0, $WSR
        and $m0, $m0, CSR_W_WSR__CTXTID_M1__MASK
        ld32 $m11, $mvertex_base, 0
        brz $m0, \code
        exitz $mzero
        .popsection
.endm

.macro enter
        add $sp, $sp, -8
        put $FP_INFMT, $mzero
        put $FP_ISCL, $mzero
.endm

.macro leave
        add $sp, $sp, 8
        br $lr
.endm

.macro emit registers:vararg
        .irp register, \registers
        st32step \register, $mzero, $m11+=, 1
        .endr
.endm

.macro clear_accumulators
        setzi $a0, 1 << CSR_W_FP_CLR__ZAACC__SHIFT
        uput $FP_CLR, $a0
.endm

// Gives every unit of the AMP the 32 bytes at `weights`.
.macro load_weights weights
        setzi $m0, \weights
        .set index, 0
        .rept 16
        put $CCCSLOAD, $m0
        .rept 4
        ld64putcs index
        .set index, index + 1
        .endr
        .endr
.endm

// Multiplies 1 by a weight that is the phase plus 1, once with no flag and once with each flag bit alone. The eight
// sums of the first four engines follow each. Nothing here depends on where the fields lie.
.macro try_flags instruction, operand, one
        .irp flags, 0, 1, 2, 4, 8, 16, 32
        clear_accumulators
        ldconst $a2, \one
        zero $a3
        \instruction $a0:1, \operand, $azeros, \flags
        .rept 4
        f32v2gina $a0:1, $azeros, 0
        emit $a0, $a1
        .endr
        .endr
        exitz $mzero
.endm

.macro probe_amp_flags
        enter
        .irp type, f16, f32, f8
        load_weights .Lweights_\type
        on_a_worker .Ltry_\type
        add $m2, $m2, 7 * 8 * 4
        .endr
        leave
.Ltry_f16:
        try_flags f16v4hihov4amp, $a2:3, 1.0h
.Ltry_f32:
        try_flags f32sisov2amp, $a2, 0x3f800000
.Ltry_f8:
        try_flags f8v8hihov4amp, $a2:3, 0x40
        .section .rodata.selftest
        .align 8
.Lweights_f16:
        .quad 1.0h, 2.0h, 3.0h, 4.0h
.Lweights_f32:
        .float 1, 2, 3, 4, 5, 6, 7, 8
.Lweights_f8:
        .quad 0x40, 0x44, 0x46, 0x48    // 1 to 4 in the format 1-5-2.
.endm

// Dot products whose small terms a narrow adder would lose. Flags of 0 mean phase 0 wherever the fields lie.
.macro probe_amp_rounding
        enter
        load_weights .Lweights
        on_a_worker 1f
        leave
1:      setzi $m1, .Lcases
        setzi $m2, 7
2:      clear_accumulators
        ld64step $a2:3, $mzero, $m1+=, 1
        f16v4hihov4amp $a0:1, $a2:3, $azeros, 0
        f32v2gina $a0:1, $azeros, 0
        emit $a0
        brnzdec $m2, 2b
        exitz $mzero
        .section .rodata.selftest
        .align 8
.Lweights:
        .rept 4
        .half 4096.0h, 1.0h, 4096.0h, 1.0h
        .endr
.Lcases:
        .half 4096.0h, 1.0h, 0, 1.0h
        .irp power, 0, 2, 4, 6, 8, 10, 14
        .half 4096.0h, (15 - \power) << 10, -4096.0h, 0
        .endr
.endm

// Six copies of each kind of supervisor code between two readings of the clock. Only a worker can read it, so every
// figure is a multiple of 6, and the six copies make that a whole number of cycles for each.
.macro timed statements:vararg
        call $m9, .Lread_clock
        .rept 6
        .irp statement, \statements
        \statement
        .endr
        .endr
        call $m9, .Lsubtract_clock
        add $m2, $m2, 4
.endm

.macro probe_timing
        enter
        zero $m3
        setzi $m4, .Lexit
        timed
        timed "setzi $m3, 1"
        timed "add $m3, $m3, 1"
        timed "bri . + 4"
        timed "brnz $mzero, . + 4"
        timed "put $FP_ISCL, $mzero"
        timed "runall $m4, $sp, 0", "sync TEXCH_SYNCZONE_LOCAL"
        on_a_worker .Ltime_get
        leave
.Lread_clock:
        on_a_worker 1f
        br $m9
1:      get $m1, $COUNT_L
        emit $m1
.Lexit: exitz $mzero
.Lsubtract_clock:
        on_a_worker 1f
        br $m9
1:      get $m1, $COUNT_L
        ld32 $m0, $m11, 0
        bri 2f
.Ltime_get:
        get $m0, $COUNT_L
        get $m1, $COUNT_L
2:      sub $m1, $m1, $m0
        emit $m1
        exitz $mzero
.endm

// The result of an instruction for each of eight operands, and the cycles between readings of the clock around it.
.macro try_function operands, instruction:vararg
        setzi $m1, \operands
        setzi $m2, 7
1:      ld32step $a4, $mzero, $m1+=, 1
        ldconst $a6, 0x40400000
        get $m3, $COUNT_L
        \instruction
        get $m4, $COUNT_L
        sub $m4, $m4, $m3
        emit $a0, $m4
        brnzdec $m2, 1b
.endm

.macro probe_transcendentals
        enter
        on_a_worker 2f
        leave
        .pushsection .rodata.selftest
        .align 4
.Lf32:  .float 1, 2, 0.5, 3, 0.1, 10, 0.001, 1.7
.Lf16:  .irp value, 1.0h, 2.0h, 0.5h, 3.0h, 0.1h, 10.0h, 0.001h, 1.7h
        .half \value, \value
        .endr
        .popsection
2:
.endm

// Runs one instruction from a fixed state, and writes its word and everything that it could have changed.
.macro try_form word
        call $m10, .Lfixed_state
        .word \word
        ldconst $m2, \word
        call $m10, .Lwrite_state
.endm

// The first row of the result gets the pattern, as 16-byte and double loads need interleaved memory.
.macro probe_encodings
        enter
        on_a_worker 2f
        leave
.Lfixed_state:
        clear_accumulators
        ld32 $m7, $mvertex_base, 0
        ld128 $a0:3, $m7, 0
        ld128 $a4:7, $m7, 1
        f16v8acc $a4:7
        uput $TAS, $a1
        .irp number, 0, 1, 2, 3
        ld32 $m\number, $m7, 8 + \number
        st32 $mzero, $mworker_base, \number
        .endr
        mov $m4, $mworker_base
        zero $m5
        setzi $m6, 1
        add $m8, $m7, 8
        tapack $m8:9, $m7, $m8, $m4
        br $m10
.Lwrite_state:
        emit $m2, $a0, $a1, $a2, $a3, $m0, $m1, $m4, $m5, $m8, $m9
        f32v2gina $a0:1, $azeros, 0
        ld64 $a2:3, $mworker_base, 0
        ld64 $a4:5, $mworker_base, 1
        emit $a0, $a1, $a2, $a3, $a4, $a5
        br $m10
        .pushsection .rodata.selftest
        .align 4
// Ordinary numbers as f32, as halves and as f8, and then integers of both signs.
.Lpattern:
        .word 0x3e453c41, 0xbf4a3d43, 0x40494147, 0x3c4cbe42, 0x42464044, 0xc1483f4b, 0x3d4ebc4d, 0x43b9423a
        .word 0x01234567, 0x89abcdef, 0xf00f3c5a, 0x00c0ff05, 0, 0, 0, 0, 0
        .popsection
2:      setzi $m0, .Lpattern
        setzi $m1, 16
1:      ld32step $a0, $mzero, $m0+=, 1
        emit $a0
        brnzdec $m1, 1b
.endm
