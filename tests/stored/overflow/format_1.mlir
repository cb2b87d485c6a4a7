builtin.module attributes {tenorite.version = 1 : i64, tenorite.stage = "mir", tenorite.target = "sm_80"} {
  mir.func @mixed(%a: si64, %b: si64, %out: !mir.array<?xsi64>) attributes {kernel} {
    %a_1 = mir.alloca : !mir.slot<si64>
    %b_1 = mir.alloca : !mir.slot<si64>
    %out_1 = mir.alloca : !mir.slot<!mir.array<?xsi64>>
    mir.store %a, %a_1 : si64
    mir.store %b, %b_1 : si64
    mir.store %out, %out_1 : !mir.array<?xsi64>
    %0 = mir.load %a_1 : si64
    %1 = mir.load %b_1 : si64
    %2 = mir.mul %0, %1 {checked} : si64
    %3 = mir.constant 1 : si64
    %4 = mir.add %2, %3 {checked} : si64
    %5 = mir.load %out_1 : !mir.array<?xsi64>
    %6 = mir.dim %5, 0 : !mir.array<?xsi64>
    %7 = mir.constant 0 : si64
    %8 = mir.in_bounds %7, %6
    %9 = mir.constant 0 : si64
    mir.assert %8, "IndexError", "index {} is out of bounds for axis 0 of 'out', whose shape is ({},)" (%9, %6 : si64, si64)
    mir.write %4, %5[%7] : si64, !mir.array<?xsi64>
    %10 = mir.load %a_1 : si64
    %11 = mir.load %a_1 : si64
    %12 = mir.mul %10, %11 {checked} : si64
    %13 = mir.bitcast %12 : si64 to si64
    %14 = mir.load %out_1 : !mir.array<?xsi64>
    %15 = mir.dim %14, 0 : !mir.array<?xsi64>
    %16 = mir.constant 1 : si64
    %17 = mir.in_bounds %16, %15
    %18 = mir.constant 1 : si64
    mir.assert %17, "IndexError", "index {} is out of bounds for axis 0 of 'out', whose shape is ({},)" (%18, %15 : si64, si64)
    mir.write %13, %14[%16] : si64, !mir.array<?xsi64>
    %x = mir.load %a_1 : si64
    %ok = mir.fits "add" %x, %x : si64, si64
    mir.assert %ok, "OverflowError", "twice {} is too large" (%x : si64)
    mir.return
  }
}
