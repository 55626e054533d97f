"""Every instruction form of the IPU21 tile, apart from those of the exchange.

The bits are facts from the Colossus target of graphcore/llvm-project-fork, and for `sync`, `sans` and `delay` from
osmarks/ipu-stack. Most were never compared with a word that the vendor's tools made.

A line in brackets gives the context, the pipeline and the traits of the forms below it: `solo` cannot be bundled,
and `control` and `system` cannot be repeated. A line at the margin gives fixed bits and operands in written order.
The indented `id=bits` entries under it add their own fixed bits. `id+bl+bu` also has forms that broadcast `src0`.

    register    name:CLASS[suffix]@bit     classes m, a, their pairs mm, aa, and the quad aaaa
    immediate   name:u|s[*scale]@pieces[!relocation]

A piece is `bit/width`, lowest part of the value first; a width of 4 is left out. An operand named `dst` is written,
one with `~` or a suffix that updates it is read and written, and any other is read.
"""

TABLE: str = """
[worker aux]
58000000 dst:a@4 src0:a@20 src1:a@12
    f32add=0 f32absadd=8 f32cmpeq=c f32cmpge=100 f32cmpgt=104 f32cmple=108 f32cmplt=10c f32cmpne=200 f32max=204
    f32absmax=208 f32min=20c f32mul=300 f32sub=304 f32div=500
    f16v2add+bl+bu=1 f16v2cmpeq+bl+bu=d f16v2cmpge+bl+bu=101 f16v2cmpgt+bl+bu=105 f16v2cmple+bl+bu=109
    f16v2cmplt+bl+bu=10d f16v2cmpne+bl+bu=201 f16v2mul+bl+bu=301 f16v2sub+bl+bu=305
    f16v2max=205 f16v2min=20d f16v2absadd=30d f16v2clamp=40d
    and.a=600 andc.a=601 or.a=e00 roll16.a=604 roll8l.a=605 roll8r.a=606 sort4x16hi.a+bl=608 sort4x16lo.a+bu=60c
    shuf8x8hi.a=800 shuf8x8lo.a=801 sort8x8hi.a=802 sort8x8lo.a=803
58000000 dst:aa@4 src0:aa@20 src1:aa@12
    f16v4add+bl+bu=2 f16v4cmpeq+bl+bu=e f16v4cmpge+bl+bu=102 f16v4cmpgt+bl+bu=106 f16v4cmple+bl+bu=10a
    f16v4cmplt+bl+bu=10e f16v4cmpne+bl+bu=202 f16v4mul+bl+bu=302 f16v4sub+bl+bu=306
    f16v4mix=a f16v4max=206 f16v4min=20e f16v4absadd=30e
    f32v2add+b=3 f32v2cmpeq+b=f f32v2cmpge+b=103 f32v2cmpgt+b=107 f32v2cmple+b=10b f32v2cmplt+b=10f f32v2cmpne+b=203
    f32v2mul+b=303 f32v2sub+b=307 f32v2max=207 f32v2min=20f f32v2absadd=30f f32v2clamp=40f
    and64=602 andc64=603 or64=e01 roll32=607 sort4x32hi=60b sort4x32lo=60f
58000000 dst:a@4 src0:a@12 src1:a@20
    f16v2absmax=209
58000000 dst:aa@4 src0:aa@12 src1:aa@20
    f32v2axpy=b f16v4absmax=20a f32v2absmax=20b
58000000 dst:a@4 src0:a@20 src1:aa@12
    f32clamp=40c
58000000 dst:aa@4 src0:aa@20 src1:a@12
    f16v4clamp=40e f16v4rmask=50a f32v2rmask=50b
52000000 dst:a@4 src0:a@20
    f32fromui32=0 f32fromi32=7000 f32toi32=4000 f32toui32=5000 f16tof32=400 f32tof16=3500 f16v2tof8=6d00
    f8v2tof16=6c00 f32log2=100 f32ln=1100 f32exp2=2100 f32exp=3100 f32tanh=5100 f32sqrt=6100 f32oorx=a00 f32oox=b00
    f32class=2900 f32sufromui=4900 f32sigm=5900 f16v2log2=200 f16v2ln=1200 f16v2exp2=2200 f16v2exp=3200
    f16v2sum=4200 f16v2tanh=5200 f16v2class=2a00 f16v2sufromui=4a00 f16v2sigm=5a00 f16v2maxc=6a00 f8v4class=2b00
    not=7800 sort8.a=7b00 swap8.a=7c00
52000000 dst:aa@4 src0:a@20
    f16v2tof32=1400 f8v4tof16=6800
52000000 dst:a@4 src0:aa@20
    f16v4class=2e00 f32v2class=2f00 f32v2tof16=6700 f16v4maxc=6e00
52000000 dst:aa@4 src0:aa@20
    f16v4sum=4600 f32v2sufromui=4b00 f16v4sufromui=4e00 not64=7900
52000000 dst:aa@4 src0:aaaa@20
    f32v4tof16=6500 f16v8tof8=6600
52000000 dst:a@16 src0:a@20 imm:u@0/12
    and.a.uimm=8000 or.a.uimm=9000 andc.a.uimm=b000
52000000 dst:a@16 src0:a@20 imm:u*0x100000@0/12
    and.a.top=c000 or.a.top=d000 andc.a.top=f000
5a000000 src0:a@20 src1:a@12
    f32mac=180 f16v2cmac=300
5a000000 src0:aa@20 src1:aa@12
    f32v2mac=80 f16v4cmac=200
5a000000 src0:aa@20 src1:aa@12 flags:u@0/8
    f32v2aop=c00
59000000 dst:a@16 src0:a@20 flags:u@0/12
    f16v2gina=5000
59000000 dst:aa@16 src0:aa@20 flags:u@0/12
    f32v2gina=4000
59008000 src0:aa@20
    f16v4acc=0 f16v4absacc=400
59008000 src0:aaaa@20
    f16v8acc=100 f32v4acc=200 f16v8absacc=500 f32v4absacc=600 f16v8sqacc=900 f32v4sqacc=a00
50000000 dst:a@4
    urand32=0 f16v2grand=200
50000000 dst:aa@4
    urand64=100 f32v2grand=300 f16v4gacc=400
5b000000 dst:a@16 src0:aa@12 src1:a@20 flags:u@0/6
    f16v4hihoslic=0 f16v4hihoamp=100
5b000000 dst:a@16 src0:aa@12 src1:aa@20 flags:u@0/6
    f16v4sihoslic=400 f16v4sihoamp=500
5b000000 dst:aa@16 src0:aa@12 src1:aa@20 flags:u@0/6
    f16v4sisoslic=600 f16v4hihov4slic=640 f16v4sisoamp=700 f16v4hihov4amp=740 f16v4istacc=800 f8v8hihov4amp=940
    f8v8hihov4slic=a40
5b000000 dst:aa@16 src0:a@12 src1:aa@20 flags:u@0/6
    f32sisoslic=e00 f32sisov2slic=e40 f32sisoamp=f00 f32sisov2amp=f40
51000000 dst:aa@16 flags:u@0/8
    f16v4stacc=900
51000000 dst:a@16 src0:a@20 mode:u@0
    f32int=0
1a000000 dst:a@20 imm:u@0/20!20
    setzi.a=0

[worker aux system]
51000000 dst:a@16 csr:u@0/8
    uget=800
51000000 csr:u@0/8 src0:a@20
    uput=8000

[both main]
19000000 dst:m@20 imm:u@0/20!20
    setzi.m=0
42000000 dst:m@4 src0:m@20
    bitrev8=0 cms=1000 clz=2000 popc=3000 sort8.m=4000 swap8.m=5000 abs=7000
44000000 dst:m@4 src0:m@20 src1:m@12
    add=1 and.m=3 andc.m=100 cmpeq=102 cmpne=103 cmpslt=200 cmpult=201 max=202 min=203 mul=300 or.m=301 roll16.m=302
    roll8l.m=303 roll8r.m=400 shl=401 shr=402 shrs=403 shuf8x8hi.m=500 shuf8x8lo.m=501 sort4x16hi.m=502
    sort4x16lo.m=503 sort8x8hi.m=600 sort8x8lo.m=601 xnor=700 xor=701
44000000 dst:m@4 src0:m@12 src1:m@20
    sub=602
47000000 dst:m~@12 src0:m@20 src1:m@16
    movz=a00
0 dst:m@16 src0:m@20 imm:s@0/16
    add.simm=22000000 cmpeq.simm=28000000 cmpslt.simm=29000000 max.simm=30000000 min.simm=33000000 mul.simm=36000000
0 dst:m@16 src0:m@20 imm:u@0/16
    add.uimm=20000000 cmpeq.uimm=26000000 max.uimm=2e000000 min.uimm=31000000
2a000000 dst:m@16 src0:m@20 imm:u@0/16!16
    cmpult.uimm=0
39000000 dst:m@16 imm:s@0/16 src1:m@20
    sub.simm=0
37000000 dst:m@16 imm:u@0/16 src1:m@20
    sub.uimm=0
42000000 dst:m@16 src0:m@20 imm:u@0/12
    and.m.uimm=8000 or.m.uimm=9000 shl.uimm=a000 andc.m.uimm=b000 shr.uimm=d000 shrs.uimm=e000
42000000 dst:m@16 src0:m@20 imm:u*0x100000@0/12
    or.m.top=c000
4d000000 dst:m@4 base:m@20 delta:m@12 offset:m@16
    ld32.m.reg=0 lds16.reg=100 lds8.reg=101 ldz16.reg=104 ldz8.reg=105
0 dst:m@16 base:m@20 delta:m@12 offset:u@0/12
    ld32.m.imm=1000000 lds16.imm=4000000 lds8.imm=5000000 ldz16.imm=6000000 ldz8.imm=7000000
47000000 dst:m@4 base:m@20 delta:m+=@12 stride:m@16
    ld32step.m.reg=100 lds16step.reg=400 lds8step.reg=500 ldz16step.reg=600 ldz8step.reg=700
1c000000 dst:m@16 base:m@20 delta:m+=@12 stride:s@0/8
    ld32step.m.imm=100 lds16step.imm=400 lds8step.imm=500 ldz16step.imm=600 ldz8step.imm=700
4f000000 src:m@16 base:m@20 delta:m@12 offset:u@0/12
    st32.m.imm=0
4e000000 src:m@16 base:m@20 delta:m+=@12 stride:s@0/8
    st32step.m.imm=0
4c000000 src:m@16 base:m@20 offset:m@12
    stm32=0
47000000 src:m@16 base:m+=@12 stride:m@20
    stm32step=900

[worker main]
5d000000 dst:m@16 src0:a@4
    atom=0
4d000000 dst:a@4 base:m@20 delta:m@12 offset:m@16
    ldb8.reg=c ld32.a.reg=800 ldb16.reg=904
0 dst:a@16 base:m@20 delta:m@12 offset:u@0/12
    ldb8.imm=2000000 ld32.a.imm=8000000 ldb16.imm=e000000
47000000 dst:a@4 base:m@20 delta:m+=@12 stride:m@16
    ld32step.a.reg=101 ldb16step.reg=601 ldb8step.reg=701
1e000000 dst:a@16 base:m@20 delta:m+=@12 stride:s@0/8
    ld32step.a.imm=100 ldb16step.imm=600 ldb8step.imm=700
4d000000 dst:aa@4 base:m@20 delta:m@12 offset:m@16
    ld64.reg=801
9000000 dst:aa@16 base:m@20 delta:m@12 offset:u@0/12
    ld64.imm=0
47000000 dst:aa@4 base:m@20 delta:m+=@12 stride:m@16
    ld64step.reg=201
1e000000 dst:aa@16 base:m@20 delta:m+=@12 stride:s@0/8
    ld64step.imm=200
4d000000 dst:aaaa@4 base:m@20 delta:m@12 offset:m@16
    ld128.reg=805
b000000 dst:aaaa@16 base:m@20 delta:m@12 offset:u@0/12
    ld128.imm=0
47000000 dst:aaaa@4 base:m@20 delta:m+=@12 stride:m@16
    ld128step.reg=203
1e000000 dst:aaaa@16 base:m@20 delta:m+=@12 stride:s@0/8
    ld128step.imm=a00
54000000 src:a@4 base:m@20 delta:m@12 offset:m@16
    st32.a.reg=0
5e000000 src:a@4 base:m@20 delta:m@12 offset:u@0,16,8
    st32.a.imm=0
55000000 src:a@4 base:m@20 delta:m+=@12 stride:m@16
    st32step.a.reg=0
5c000000 src:a@4 base:m@20 delta:m+=@12 stride:s@16,0
    st32step.a.imm=0
54000000 src:aa@4 base:m@20 delta:m@12 offset:m@16
    st64.reg=100
5f000000 src:aa@4 base:m@20 delta:m@12 offset:u@0,16,8
    st64.imm=0
55000000 src:aa@4 base:m@20 delta:m+=@12 stride:m@16
    st64step.reg=100
5c000000 src:aa@4 base:m@20 delta:m+=@12 stride:s@16,0
    st64step.imm=100
4d000000 dst:mm@4 src0:m@20 src1:m@12 src2:m@16
    tapack=1
46000000 dst0:aa@16 dst1:aa@4 addr:mm+=@12 strides:m@20 select:u@0
    ld2x64pace=0
46000000 dst0:aa@16 dst1:a@4 addr:mm+=@12 strides:m@20 select:u@0
    ld64b16pace=200 ld64a32pace=300
56000000 dst:aa@16 src:aa@4 addr:mm+=@12 strides:m@20 select:u@0
    ldst64pace=100
56000000 dst:aaaa@17/3 src:aa@4 addr:mm+=@12 strides:m@20 select:u@0,8/2
    ld2xst64pace=800
5c000000 src:aa@4 addr:mm+=@12 strides:m@20 select:u@16,0
    st64pace=200
47000000 dst:aaaa@4 addr:m++@12 base:m@20 delta:m@16
    ld64a32=703
45000000 dst:aa@4 base:m@20 delta:m++@16 mini:m>>@12
    ldb16b16=900
45000000 dst:a@4 addr:m++@12 base:m@20 delta:m@@16
    ldd16v2a32=800 ldd16a32=a00 ldd16b16=c00
45000000 dst:aa@4 addr:m++@12 base:m@20 delta:m@@16
    ldd16a64=b00

[worker main control solo]
43000000 src0:m@20
    exitneg=1000 exitnz=2000 exitpos=3000 exitz=4000

[worker main control]
4300a000 count:m@20 size:u@0/8!8
    rpt.reg=0
40000000 count:u@8/12 size:u@0/8!8
    rpt.imm=0

[both main control]
43000000 src0:m@20
    br=0
40800000 target:u*4@0/19!19_S2
    bri=0
10000000 src0:m@20 target:u*4@0/19!19_S2
    brneg=0 brnz=1000000 brpos=2000000 brz=3000000
13080000 src0:m~@20 target:u*4@0/19!19_S2
    brnzdec=0
18000000 dst:m@20 target:u*4@0/20!19_S2
    call=0

[both main system]
41000000 dst:m@16 csr:u@0/8
    get=0
43008000 csr:u@0/8 src0:m@20
    put=0
41801000 imm:u@0
    trap=0

[supervisor main]
41000000 index:u@0/8
    ld64putcs=c000 ld128putcs=d000

[supervisor main system solo]
14000000 entry:m@20 base:m@12 offset:u@0/12,16!RUN
    run=0
15000000 entry:m@20 base:m@12 stride:u@0/12,16
    runall=0
41800000 zone:u@0
    sync=0
40000000 imm:u@0/19
    delay=a00000 sans=c00000
"""
