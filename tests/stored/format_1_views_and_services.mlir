// The mir of format version 1 that format_1.mlir lacks. Never edit this file to mend a test.
builtin.module attributes {tenorite.version = 1 : i64, tenorite.stage = "mir", tenorite.target = "sm_80"} {
  mir.table @squares : !mir.array<2x2xsi16, contiguous> = "0000010004000900"
  mir.func @views(%m: !mir.array<?x?xf32, contiguous>, %records: !mir.array<?x!mir.record<12, 4, 2>>, %own: !mir.array<?xf32> {disjoint}, %n: si64) attributes {kernel} {
    %one = mir.constant 1 : si64
    %two = mir.constant 2 : si64
    %i = mir.coordinate "global_idx.x"
    %columns = mir.slice %m, 1[%n, %two, %one] : !mir.array<?x?xf32, contiguous> -> !mir.array<?x2xf32, unit>
    %turned = mir.permute %columns, [1 : i64, 0 : i64] : !mir.array<?x2xf32, unit> -> !mir.array<2x?xf32>
    %x = mir.read %turned[%one, %i] : !mir.array<2x?xf32> -> f32
    mir.write %x, %own[%i] : f32, !mir.array<?xf32>
    %table = mir.get_table @squares : !mir.array<2x2xsi16, contiguous>
    %flat = mir.reshape %table[%n] : !mir.array<2x2xsi16, contiguous> -> !mir.array<?xsi16, contiguous>
    %square = mir.read %flat[%i] : !mir.array<?xsi16, contiguous> -> si16
    %place = mir.address %flat[%i] : !mir.array<?xsi16, contiguous>
    %pairs = mir.field %records, 6 : !mir.array<?x!mir.record<12, 4, 2>> -> !mir.array<?x2xsi16>
    mir.write %square, %pairs[%i, %one] : si16, !mir.array<?x2xsi16>
    mir.return
  }
  mir.func @services(%h: f16, %b: bf16, %byte: f8E4M3FN, %depth: si64, %flag: i1) attributes {kernel} {
    %half = mir.constant 5.000000e-01 : f16
    %sum = mir.add %h, %half : f16
    %narrow = mir.convert %b : bf16 to f8E5M2
    %wide = mir.convert %byte : f8E4M3FN to f64
    %stack = mir.stack 8 : !mir.stack<f16>
    mir.save %sum, %stack[%depth] : f16
    %kept = mir.restore %stack[%depth] : f16
    %tile = mir.dynamic_shared "tile" : !mir.array<?xf16, shared, contiguous>
    mir.write %kept, %tile[%depth] : f16, !mir.array<?xf16, shared, contiguous>
    %size = mir.dim %tile, 0 : !mir.array<?xf16, shared, contiguous>
    %low, %high = mir.asm "mov.b64 {%0, %1}, %2;"(%wide) : (f64) -> (ui32, ui32)
    mir.asm "membar.gl;"() : () -> ()
    %counter = mir.grid_counter
    %seen = mir.atomic "load" "acquire" "device" %counter[] : !mir.array<ui64, contiguous> -> ui64
    mir.print %flag, "{:#x} {!s} {!c:.2f}\0A" (%high, %narrow, %wide, %wide : ui32, f8E5M2, f64, f64)
    mir.print %flag, "no values"
    mir.assert %flag, "shapes.TooLarge(ValueError)", "{} of {}" (%seen, %size : ui64, si64)
    mir.return
  }
  mir.func @factorial(%n: si64) -> (si64) {
    %one = mir.constant 1 : si64
    %last = mir.cmp "le" %n, %one : si64, si64
    mir.cond_br %last, ^base, ^step
  ^base:
    mir.return %one : si64
  ^step:
    %less = mir.sub %n, %one : si64
    %rest = mir.call @factorial(%less) : (si64) -> si64
    %product = mir.mul %n, %rest : si64
    mir.return %product : si64
  }
  mir.func @recursive(%out: !mir.array<si64>, %n: si64) attributes {kernel} {
    %0 = mir.call @factorial(%n) : (si64) -> si64
    mir.write %0, %out[] : si64, !mir.array<si64>
    mir.return
  }
}
