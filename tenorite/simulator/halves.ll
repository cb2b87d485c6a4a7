; The compiler-rt functions that convert 16-bit floats. LLVM emits calls of them, and not every
; host's libraries have them.

; Converts to f32 by rounding to odd: the last bit is set if the conversion is inexact. Rounding
; that to 16 bits then gives the same result as rounding the double once.
define internal float @round_to_odd(double %x) {
  %near = fptrunc double %x to float
  %back = fpext float %near to double
  %bits = bitcast float %near to i32
  %lost = fcmp one double %back, %x
  %abs = call double @llvm.fabs.f64(double %x)
  %near_abs = call double @llvm.fabs.f64(double %back)
  %above = fcmp ogt double %near_abs, %abs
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

; This returns its result in two registers, because x86 expects it in an integer one on macOS.
define {half, i16} @__truncdfhf2(double %x) {
  %odd = call float @round_to_odd(double %x)
  %result = fptrunc float %odd to half
  %bits = bitcast half %result to i16
  %first = insertvalue {half, i16} poison, half %result, 0
  %both = insertvalue {half, i16} %first, i16 %bits, 1
  ret {half, i16} %both
}

; The last two are for x86 without F16C. They must not convert a half, or they would call themselves.
define float @__extendhfsf2(half %x) {
  %short = bitcast half %x to i16
  %bits = zext i16 %short to i32
  %abs = and i32 %bits, 32767
  %shifted = shl i32 %abs, 13
  %normal = add i32 %shifted, u0x38000000  ; the biases differ by 112
  %steps = uitofp i32 %abs to float
  %tiny = fmul float %steps, 0x3E70000000000000  ; 2^-24
  %subnormal = bitcast float %tiny to i32
  %is_subnormal = icmp ult i32 %abs, u0x400
  %finite = select i1 %is_subnormal, i32 %subnormal, i32 %normal
  %is_nan = icmp ugt i32 %abs, u0x7C00
  %top = select i1 %is_nan, i32 u0x7FC00000, i32 u0x7F800000
  %special = or i32 %shifted, %top
  %is_finite = icmp ult i32 %abs, u0x7C00
  %magnitude = select i1 %is_finite, i32 %finite, i32 %special
  %high = shl i32 %bits, 16
  %sign = and i32 %high, u0x80000000
  %signed = or i32 %magnitude, %sign
  %result = bitcast i32 %signed to float
  ret float %result
}

define half @__truncsfhf2(float %x) {
  %bits = bitcast float %x to i32
  %abs = and i32 %bits, u0x7FFFFFFF
  %high_bits = lshr i32 %abs, 13
  %odd = and i32 %high_bits, 1
  %bias = add i32 %odd, 4095
  %raised = add i32 %abs, %bias
  %rebased = sub i32 %raised, u0x38000000
  %rounded = lshr i32 %rebased, 13
  %normal = call i32 @llvm.umin.i32(i32 %rounded, i32 u0x7C00)
  ; One ulp of 0.5 is the smallest subnormal half, so this addition does the rounding.
  %positive = bitcast i32 %abs to float
  %anchored = fadd float %positive, 0.5
  %anchored_bits = bitcast float %anchored to i32
  %subnormal = sub i32 %anchored_bits, u0x3F000000
  %is_subnormal = icmp ult i32 %abs, u0x38800000
  %number = select i1 %is_subnormal, i32 %subnormal, i32 %normal
  %payload = and i32 %high_bits, 1023
  %nan = or i32 %payload, u0x7E00
  %is_nan = icmp ugt i32 %abs, u0x7F800000
  %magnitude = select i1 %is_nan, i32 %nan, i32 %number
  %high = lshr i32 %bits, 16
  %sign = and i32 %high, u0x8000
  %signed = or i32 %magnitude, %sign
  %short = trunc i32 %signed to i16
  %result = bitcast i16 %short to half
  ret half %result
}
