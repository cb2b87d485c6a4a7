// The product of `f64` in format version 1. Never edit this file to mend a test.
builtin.module attributes {tenorite.version = 1 : i64, tenorite.stage = "mir", tenorite.target = "sm_80"} {
  mir.func @double_product(%x: f64) attributes {kernel} {
    %r.0, %r.1, %r.2, %r.3 = mir.instruction "mma.sync.f64" [](%x, %x, %x, %x, %x, %x, %x, %x, %x, %x) : (f64, f64, f64, f64, f64, f64, f64, f64, f64, f64) -> (f64, f64, f64, f64)
    mir.return
  }
}
