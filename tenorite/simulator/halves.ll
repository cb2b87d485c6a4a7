; Conversions to 16-bit floats that LLVM calls, and that not every host's libraries have.

; To f32, with the last bit set if anything was lost. Rounding that again gives what rounding once would.
define internal float @round_to_odd(double %x) {
  %near = fptrunc double %x to float
  %back = fpext float %near to double
  %bits = bitcast float %near to i32
  %lost = fcmp one double %back, %x
  %size = call double @llvm.fabs.f64(double %x)
  %near_size = call double @llvm.fabs.f64(double %back)
  %above = fcmp ogt double %near_size, %size
  %step = zext i1 %above to i32
  %truncated = sub i32 %bits, %step
  %sticky = zext i1 %lost to i32
  %odd = or i32 %truncated, %sticky
  %result = bitcast i32 %odd to float
  ret float %result
}

define bfloat @__truncsfbf2(float %x) {
  %bits = bitcast float %x to i32
  %high = lshr i32 %bits, 16
  %odd = and i32 %high, 1
  %bias = add i32 %odd, 32767
  %raised = add i32 %bits, %bias
  %rounded = lshr i32 %raised, 16
  %quiet = or i32 %high, 64
  %nan = fcmp uno float %x, %x
  %chosen = select i1 %nan, i32 %quiet, i32 %rounded
  %short = trunc i32 %chosen to i16
  %result = bitcast i16 %short to bfloat
  ret bfloat %result
}

define bfloat @__truncdfbf2(double %x) {
  %odd = call float @round_to_odd(double %x)
  %result = fptrunc float %odd to bfloat
  ret bfloat %result
}

define half @__truncdfhf2(double %x) {
  %odd = call float @round_to_odd(double %x)
  %result = fptrunc float %odd to half
  ret half %result
}
