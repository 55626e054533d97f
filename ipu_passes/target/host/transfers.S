// The supervisor code that every tile of a program runs between the host and the program. docs/booting.md has the
// protocol. `identity` and `dispatch` differ from tile to tile, and the upper-case names come from routines.py.
//
// Nothing here uses the stack or a worker. m11 points at the window, and a stream of words is described by:
//   m4  words that no batch has covered yet     m6  the next word in the staging area
//   m5  batches still to come                   m7  words left in this batch
// The routines that `dispatch` calls return through m9, and the ones that they call through m10.

.supervisor
.globl boot, end_run, next_call, prepare, take, finish_taking, give, finish_giving, launch, sit_out

// Word offsets in the window.
.set HEADERS, (HEADERS_AT - WINDOW) / 4
.set CLOSING, HEADERS + 2 * WRITE_PACKETS
.set TILE_BITS, 64      // the tile's part of a header's first word
.set SLOT_BITS, 65      // the second word of a long header for the start of the tile's slot
.set MUX, 66
.set REQUESTS, 67       // not zero if the tile sends a request
.set SKIPPED, 68        // how many of the write packets this batch leaves out

.macro set_mux value
        setzi $m0, \value
        put $INCOMING_MUX, $m0
.endm

.macro or32 register, value
        or \register, \register, (\value) & 0xfff00000
        .if (\value) & 0xfff
        or \register, \register, (\value) & 0xfff
        .endif
.endm

.macro send words, address
        .word SEND | ((\words) - 1) << 21 | (((\address) / 4) << 3)
.endm

.macro start_up
        sync SYNC_CHIP
        sync SYNC_LOCAL         // The loader's own workers may still be running.
        set_mux NEUTRAL
        put $OUTGOING_BASE, $mzero
.endm

.macro lone_barrier
        set_mux HOST_MUX
        sync SYNC_HOST
        set_mux NEUTRAL
.endm

.section .text.padding
padding:
        start_up
        lone_barrier
1:      sans 0
        sync SYNC_SKIPPED
        bri 1b

.section .text.host
boot:
        start_up
end_run:
        lone_barrier
next_call:
        call $m9, prepare
        ld32 $m0, $m11, TILE_BITS
        brnz $m0, 1f
        // Tile 0 is its own requester, and the only tile that the host serves in this batch.
        setzi $m0, 1
        st32 $m0, $m11, 0
        st32 $mzero, $m11, 1
        ldconst $m0, COMMAND_HEADER_0
        st32 $m0, $m11, HEADERS
        ldconst $m0, COMMAND_HEADER_1
        st32 $m0, $m11, HEADERS + 1
        setzi $m1, reads
        setzi $m8, 1
        call $m10, phase
        bri 2f
1:      sans 1
        sync SYNC_SKIPPED
2:      setzi $m8, 1
        put $INCOMING_DCOUNT, $m8
        sync SYNC_CHIP
        call $m10, command_row
        call $m9, prepare
        ld32 $m0, $m11, (STAGING - WINDOW) / 4
        bri dispatch

// Fills in the window, which a program uses as scratch, and undoes what its exchanges left in the base registers.
// `identity` gives the physical tile in m2, the bitmap in m4 and m5, and the slot's host offset, in 64 bytes, in m3.
prepare:
        put $OUTGOING_BASE, $mzero
        put $INCOMING_BASE, $mzero
        setzi $m11, WINDOW
        call $m10, identity
        st32 $m4, $m11, 0
        st32 $m5, $m11, 1
        or $m4, $m4, $m5
        st32 $m4, $m11, REQUESTS
        and $m0, $m2, REQUESTER_MASK
        add $m0, $m0, HOST_MUX
        st32 $m0, $m11, MUX
        shl $m0, $m2, 15
        st32 $m0, $m11, TILE_BITS
        or32 $m0, CLOSING_HEADER
        st32 $m0, $m11, CLOSING
        shl $m1, $m2, 31
        st32 $m1, $m11, CLOSING + 1
        shl $m3, $m3, 4
        or $m1, $m1, $m3
        st32 $m1, $m11, SLOT_BITS
        zero $m7
        br $m9

// Runs the program at m2. It comes back through the resume word.
launch:
        setzi $m0, RESUME_WORD
        st32 $m9, $m0, 0
        br $m2

// The program of a tile that only sends requests: it skips m3 barriers.
1:      sans 0
        sync SYNC_SKIPPED
sit_out:
        brnzdec $m3, 1b
        br $m9

// Moves as many words as both the batch and the piece of m3 words have left.
.macro copy to, from
        min $m0, $m3, $m7
        sub $m3, $m3, $m0
        sub $m7, $m7, $m0
        add $m0, $m0, -1
9:      ld32step $m1, $mzero, \from+=, 1
        st32step $m1, $mzero, \to+=, 1
        brnzdec $m0, 9b
.endm

.macro begin_batch
        add $m5, $m5, -1
        min $m7, $m4, BATCH_WORDS
        sub $m4, $m4, $m7
.endm

// Takes the stream's next m3 words from the host, and stores them at m2.
1:      brnz $m7, 2f
        call $m10, read_batch
2:      copy $m2, $m6
take:
        brnz $m3, 1b
        br $m9

1:      call $m10, read_batch
finish_taking:
        brnz $m5, 1b
        br $m9

// Gives the m3 words at m2 to the host, as the stream's next.
1:      brnz $m7, 2f
        call $m10, open_batch
2:      copy $m6, $m2
        brnz $m7, give
        call $m10, write_batch
give:
        brnz $m3, 1b
        br $m9

1:      call $m10, open_batch
        call $m10, write_batch
finish_giving:
        brnz $m5, 1b
        br $m9

// Builds the headers of a whole batch, and then shortens the last packet that is needed.
read_batch:
        begin_batch
        setzi $m1, close
        setzi $m8, 1
        brz $m7, phase
        ld32 $m0, $m11, TILE_BITS
        or32 $m0, READ_HEADER
        ld32 $m1, $m11, SLOT_BITS
        .set packet, 0
        .rept READ_PACKETS
        st32 $m0, $m11, HEADERS + 2 * packet
        st32 $m1, $m11, HEADERS + 2 * packet + 1
        add $m0, $m0, READ_BYTES / 32
        add $m1, $m1, (READ_BYTES / 64) << 4
        .set packet, packet + 1
        .endr
        add $m8, $m7, 15
        shr $m8, $m8, 4         // The length, in units of 64 bytes.
        add $m6, $m8, -1
        shr $m6, $m6, 4
        shl $m6, $m6, 3         // The byte offset of the last header.
        ld32 $m0, $m11, $m6, HEADERS
        or32 $m0, LAST_READ
        st32 $m0, $m11, $m6, HEADERS
        ld32 $m1, $m11, $m6, HEADERS + 1
        and $m0, $m8, 15
        or $m1, $m1, $m0
        st32 $m1, $m11, $m6, HEADERS + 1
        shl $m8, $m8, 4
        shl $m6, $m6, 2
        setzi $m1, reads
        add $m1, $m1, $m6
        setzi $m6, STAGING
        bri phase

// A send names its address, so a short batch lies at the end of the staging area and enters `writes` part of the way.
open_batch:
        begin_batch
        sub $m0, BATCH_WORDS, $m7
        shr $m0, $m0, 6
        st32 $m0, $m11, SKIPPED
        mul $m0, $m0, WRITE_BYTES
        setzi $m6, STAGING
        add $m6, $m6, $m0
        br $m10

write_batch:
        ld32 $m0, $m11, TILE_BITS
        or32 $m0, WRITE_HEADER
        ld32 $m1, $m11, SLOT_BITS
        or $m1, $m1, WRITE_BYTES / 64
        ld32 $m8, $m11, SKIPPED
        shl $m6, $m8, 3
        sub $m8, WRITE_PACKETS, $m8
        bri 2f
1:      st32 $m0, $m11, $m6, HEADERS
        st32 $m1, $m11, $m6, HEADERS + 1
        add $m1, $m1, (WRITE_BYTES / 64) << 4
        add $m6, $m6, 8
2:      brnzdec $m8, 1b
        ld32 $m8, $m11, SKIPPED
        shl $m8, $m8, 3
        setzi $m1, writes
        add $m1, $m1, $m8
        setzi $m8, 1

// One host phase: runs the sends at m1, and waits for m8 words.
phase:
        ld32 $m0, $m11, MUX
        put $INCOMING_MUX, $m0
        ld32 $m0, $m11, REQUESTS
        brnz $m0, 1f
        sync SYNC_HOST
        put $INCOMING_DCOUNT, $m8
        br $m1
1:      sync SYNC_HOST_REQUEST
        put $INCOMING_DCOUNT, $m8
        send 2, WINDOW
        br $m1

writes:
        .set packet, 0
        .rept WRITE_PACKETS
        send 2, HEADERS_AT + 8 * packet
        send WRITE_BYTES / 4, STAGING + WRITE_BYTES * packet
        .set packet, packet + 1
        .endr
close:
        send 2, WINDOW + 4 * CLOSING
arrive:
        sync SYNC_HOST_DATA
        sync SYNC_HOST
        set_mux NEUTRAL
        br $m10

// The sends for one to four read packets, 32 bytes apart.
.align 32
reads:
        .set packet, 0
        .rept READ_PACKETS
        .align 32
        send 2, HEADERS_AT
        .fill packet, 4, SEND_NEXT_HEADER
        bri arrive
        .set packet, packet + 1
        .endr
