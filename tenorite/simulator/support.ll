; The primitives that the engine cannot express in the kernel language.
; engine/native.py declares and describes them, without the prefix `sim_`.

@current_simulation = internal global i64 0

declare ptr @calloc(i64, i64)
declare void @free(ptr)

; Python calls this before each launch, with the address of its Simulation.
define void @sim_attach(i64 %simulation) {
  store i64 %simulation, ptr @current_simulation
  ret void
}

define i64 @sim_simulation() alwaysinline {
  %simulation = load i64, ptr @current_simulation
  ret i64 %simulation
}

define i64 @sim_peek(i64 %address, i64 %size) alwaysinline {
  %p = inttoptr i64 %address to ptr
  switch i64 %size, label %eight [i64 1, label %one  i64 2, label %two  i64 4, label %four]
one:
  %byte = load i8, ptr %p
  %a = zext i8 %byte to i64
  ret i64 %a
two:
  %half = load i16, ptr %p
  %b = zext i16 %half to i64
  ret i64 %b
four:
  %word = load i32, ptr %p
  %c = zext i32 %word to i64
  ret i64 %c
eight:
  %d = load i64, ptr %p
  ret i64 %d
}

define void @sim_poke(i64 %address, i64 %size, i64 %bits) alwaysinline {
  %p = inttoptr i64 %address to ptr
  switch i64 %size, label %eight [i64 1, label %one  i64 2, label %two  i64 4, label %four]
one:
  %byte = trunc i64 %bits to i8
  store i8 %byte, ptr %p
  ret void
two:
  %half = trunc i64 %bits to i16
  store i16 %half, ptr %p
  ret void
four:
  %word = trunc i64 %bits to i32
  store i32 %word, ptr %p
  ret void
eight:
  store i64 %bits, ptr %p
  ret void
}

define i64 @sim_get_word(i64 %array, i64 %index) alwaysinline {
  %first = inttoptr i64 %array to ptr
  %p = getelementptr i64, ptr %first, i64 %index
  %word = load i64, ptr %p
  ret i64 %word
}

define void @sim_set_word(i64 %array, i64 %index, i64 %word) alwaysinline {
  %first = inttoptr i64 %array to ptr
  %p = getelementptr i64, ptr %first, i64 %index
  store i64 %word, ptr %p
  ret void
}

define void @sim_zero_fill(i64 %address, i64 %size) alwaysinline {
  %p = inttoptr i64 %address to ptr
  call void @llvm.memset.p0.i64(ptr %p, i8 0, i64 %size, i1 false)
  ret void
}

define i64 @sim_calloc(i64 %size) {
  %p = call ptr @calloc(i64 1, i64 %size)
  %address = ptrtoint ptr %p to i64
  ret i64 %address
}

define void @sim_free(i64 %address) {
  %p = inttoptr i64 %address to ptr
  call void @free(ptr %p)
  ret void
}

define void @sim_start_coroutine(i64 %entry, i64 %parameters) {
  %f = inttoptr i64 %entry to ptr
  %p = inttoptr i64 %parameters to ptr
  call ptr %f(ptr %p)
  ret void
}

define void @sim_resume_coroutine(i64 %frame) {
  %p = inttoptr i64 %frame to ptr
  call void @llvm.coro.resume(ptr %p)
  ret void
}
