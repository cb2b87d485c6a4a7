; The part of the machine code that reads and checks torch's tensors. It continues native.ll.

; extents(tensor) -> bytes: its sizes and then its strides, as `StridedLayout.packed` has them.
define ptr @extents(ptr %plan, ptr %args, i64 %count) #0 section ".text.extents" {
entry:
  %view = alloca %DLTensor
  %object = load ptr, ptr %args
  %describe = call ptr @function(ptr %plan, i64 1)
  %status = call i32 %describe(ptr %object, ptr %view)
  %has.failed = icmp ne i32 %status, 0
  br i1 %has.failed, label %raise, label %pack

pack:
  %rank = call i64 @rank_of(ptr %view)
  %bytes = shl i64 %rank, 4
  %words = alloca i8, i64 %bytes, align 8
  call void @copy_extents(ptr %words, ptr %view, i64 %rank)
  %to.bytes = call ptr @function(ptr %plan, i64 3)
  %packed = call ptr %to.bytes(ptr %words, i64 %bytes)
  ret ptr %packed

raise:
  ret ptr null
}

; Write a tensor's parameters, and return whether it is like the one that its slot describes.
define internal i1 @place(ptr %plan, ptr %slot, ptr %object, ptr %buffer, ptr %spans, i64 %index) #1 {
entry:
  %view = alloca %DLTensor
  %rank = call i64 @word(ptr %slot, i64 1)
  %is.unchecked = icmp slt i64 %rank, 0
  br i1 %is.unchecked, label %open, label %identify

identify:
  %torch = getelementptr %Plan, ptr %plan, i32 0, i32 18
  %is.alike = call i1 @has_identity(ptr %torch, ptr %slot, ptr %object)
  br i1 %is.alike, label %open, label %no

open:
  %describe = call ptr @function(ptr %plan, i64 1)
  %status = call i32 %describe(ptr %object, ptr %view)
  %has.failed = icmp ne i32 %status, 0
  br i1 %has.failed, label %no, label %locate

locate:
  %data = load i64, ptr %view
  %skipped.field = getelementptr %DLTensor, ptr %view, i32 0, i32 7
  %skipped = load i64, ptr %skipped.field
  %address = add i64 %data, %skipped
  %offset = call i64 @word(ptr %slot, i64 0)
  %target = getelementptr i8, ptr %buffer, i64 %offset
  store i64 %address, ptr %target
  br i1 %is.unchecked, label %yes, label %check.rank

check.rank:
  %actual.rank = call i64 @rank_of(ptr %view)
  %has.rank = icmp eq i64 %actual.rank, %rank
  %has.memory = icmp ne i64 %data, 0
  %device = call i64 @word(ptr %view, i64 1)
  %expected.device = call i64 @word(ptr %slot, i64 10)
  %has.device = icmp eq i64 %device, %expected.device
  %is.there = and i1 %has.memory, %has.device
  %is.readable = and i1 %has.rank, %is.there
  br i1 %is.readable, label %compare, label %no

compare:
  %extents = getelementptr i64, ptr %target, i64 1
  call void @copy_extents(ptr %extents, ptr %view, i64 %rank)
  %layout = call { i64, i64 } @classify(ptr %extents, i64 %rank)
  %code = extractvalue { i64, i64 } %layout, 0
  %elements = extractvalue { i64, i64 } %layout, 1
  %item.size = call i64 @word(ptr %slot, i64 2)
  %bytes = mul i64 %elements, %item.size
  %end = add i64 %address, %bytes
  %overlaps = call i64 @add_span(ptr %spans, i64 %index, i64 %address, i64 %end)
  %alignment = and i64 %address, 15
  %expected.code = call i64 @word(ptr %slot, i64 3)
  %expected.alignment = call i64 @word(ptr %slot, i64 4)
  %expected.overlaps = call i64 @word(ptr %slot, i64 5)
  %has.code = icmp eq i64 %code, %expected.code
  %has.alignment = icmp eq i64 %alignment, %expected.alignment
  %has.overlaps = icmp eq i64 %overlaps, %expected.overlaps
  %has.two = and i1 %has.code, %has.alignment
  %has.three = and i1 %has.two, %has.overlaps
  ret i1 %has.three

yes:
  ret i1 true

no:
  ret i1 false
}

; Return whether an object has a slot's class, and then its dispatch keys, dtype and requires_grad.
define internal i1 @has_identity(ptr %torch, ptr %slot, ptr %object) #1 {
entry:
  %class = call i64 @word(ptr %object, i64 1)
  %expected.class = call i64 @word(ptr %slot, i64 6)
  %is.tensor = icmp eq i64 %class, %expected.class
  br i1 %is.tensor, label %fields, label %no

fields:
  %impl.field = getelementptr i8, ptr %object, i64 16
  %impl = load ptr, ptr %impl.field
  %keys.offset = call i64 @word(ptr %torch, i64 0)
  %keys.field = getelementptr i8, ptr %impl, i64 %keys.offset
  %keys = load i64, ptr %keys.field
  %expected.keys = call i64 @word(ptr %slot, i64 7)
  %has.keys = icmp eq i64 %keys, %expected.keys
  %dtype.offset = call i64 @word(ptr %torch, i64 1)
  %dtype.field = getelementptr i8, ptr %impl, i64 %dtype.offset
  %narrow.dtype = load i16, ptr %dtype.field
  %dtype = zext i16 %narrow.dtype to i64
  %expected.dtype = call i64 @word(ptr %slot, i64 8)
  %has.dtype = icmp eq i64 %dtype, %expected.dtype
  %has.both = and i1 %has.keys, %has.dtype
  br i1 %has.both, label %gradient, label %no

gradient:
  %method.field = getelementptr %Torch, ptr %torch, i32 0, i32 2
  %method = load ptr, ptr %method.field
  %answer = call zeroext i1 %method(ptr %impl)
  %requires.grad = zext i1 %answer to i64
  %expected.answer = call i64 @word(ptr %slot, i64 9)
  %is.same = icmp eq i64 %requires.grad, %expected.answer
  ret i1 %is.same

no:
  ret i1 false
}

; Add to a tensor's version, if its slot asks for that. Return false if it should have one, but has not.
define internal i1 @bump_version(ptr %torch, ptr %slot, ptr %object, i32 %step) #1 {
entry:
  %flag = call i64 @word(ptr %slot, i64 11)
  %is.written = icmp ne i64 %flag, 0
  br i1 %is.written, label %find, label %yes

find:
  %impl.field = getelementptr i8, ptr %object, i64 16
  %impl = load ptr, ptr %impl.field
  %counter.offset = call i64 @word(ptr %torch, i64 7)
  %counter.field = getelementptr i8, ptr %impl, i64 %counter.offset
  %counter = load ptr, ptr %counter.field
  %has.counter = icmp ne ptr %counter, null
  %has.step = icmp ne i32 %step, 0
  %must.add = and i1 %has.counter, %has.step
  br i1 %must.add, label %add, label %answer

add:
  %offset = call i64 @word(ptr %torch, i64 8)
  %version = getelementptr i8, ptr %counter, i64 %offset
  atomicrmw add ptr %version, i32 %step seq_cst
  br label %yes

answer:
  ret i1 %has.counter

yes:
  ret i1 true
}

define internal i1 @is_untraced(ptr %torch) #1 {
entry:
  %function.field = getelementptr %Torch, ptr %torch, i32 0, i32 3
  %is.included = load ptr, ptr %function.field
  %is.unchecked = icmp eq ptr %is.included, null
  br i1 %is.unchecked, label %yes, label %ask

ask:
  %tracer.key = call i64 @word(ptr %torch, i64 4)
  %is.tracing = call zeroext i1 %is.included(i64 %tracer.key)
  %export.key = call i64 @word(ptr %torch, i64 5)
  %is.exporting = call zeroext i1 %is.included(i64 %export.key)
  %is.traced = or i1 %is.tracing, %is.exporting
  %count.field = getelementptr %Torch, ptr %torch, i32 0, i32 6
  %count.modes = load ptr, ptr %count.field
  %modes = call i64 %count.modes()
  %has.mode = icmp ne i64 %modes, 0
  %is.watched = or i1 %is.traced, %has.mode
  %is.untraced = xor i1 %is.watched, true
  ret i1 %is.untraced

yes:
  ret i1 true
}

; Repeat what `StridedLayout` derives from sizes and strides: the layout's code, as `_layout_code`
; in sender.py gives it, and the number of elements that the array spans. The code is -1, which no
; slot has, if the array is empty or has a negative stride.
define internal { i64, i64 } @classify(ptr %extents, i64 %rank) #1 {
entry:
  %strides = getelementptr i64, ptr %extents, i64 %rank
  br label %next

next: ; from the last axis to the first
  %remaining = phi i64 [ %rank, %entry ], [ %axis, %body ]
  %order = phi i64 [ 0, %entry ], [ %new.order, %body ]
  %dense = phi i64 [ 1, %entry ], [ %new.dense, %body ]
  %high = phi i64 [ 1, %entry ], [ %new.high, %body ]
  %bits = phi i64 [ 0, %entry ], [ %new.bits, %body ]
  %repeats = phi i1 [ false, %entry ], [ %new.repeats, %body ]
  %is.over = icmp eq i64 %remaining, 0
  br i1 %is.over, label %encode, label %body

body:
  %axis = sub i64 %remaining, 1
  %size = call i64 @word(ptr %extents, i64 %axis)
  %stride = call i64 @word(ptr %strides, i64 %axis)
  %matters = icmp sgt i64 %size, 1
  %differs = icmp ne i64 %stride, %dense
  %was.dense = icmp eq i64 %order, 0
  %has.gap = and i1 %matters, %differs
  %is.first.gap = and i1 %has.gap, %was.dense
  %is.innermost = icmp eq i64 %remaining, %rank
  %gap.order = select i1 %is.innermost, i64 2, i64 1
  %new.order = select i1 %is.first.gap, i64 %gap.order, i64 %order
  %new.dense = mul i64 %dense, %size
  %steps = sub i64 %size, 1
  %reach = mul i64 %steps, %stride
  %new.high = add i64 %high, %reach
  %both = or i64 %size, %stride
  %new.bits = or i64 %bits, %both
  %is.still = icmp eq i64 %stride, 0
  %is.broadcast = and i1 %matters, %is.still
  %new.repeats = or i1 %repeats, %is.broadcast
  br label %next

encode:
  %all.bits = or i64 %bits, %high
  %is.small = icmp ult i64 %all.bits, 2147483648
  %small.bit = select i1 %is.small, i64 4, i64 0
  %broadcast.bit = select i1 %repeats, i64 8, i64 0
  %flags = or i64 %small.bit, %broadcast.bit
  %valid.code = or i64 %order, %flags
  %is.empty = icmp eq i64 %dense, 0
  %is.negative = icmp slt i64 %all.bits, 0
  %is.refused = or i1 %is.empty, %is.negative
  %code = select i1 %is.refused, i64 -1, i64 %valid.code
  %first = insertvalue { i64, i64 } poison, i64 %code, 0
  %pair = insertvalue { i64, i64 } %first, i64 %high, 1
  ret { i64, i64 } %pair
}

; Note a tensor's range of addresses, and return a bit for each earlier one that it overlaps.
define internal i64 @add_span(ptr %spans, i64 %index, i64 %low, i64 %high) #1 {
entry:
  br label %next

next:
  %other = phi i64 [ 0, %entry ], [ %following, %body ]
  %found = phi i64 [ 0, %entry ], [ %new.found, %body ]
  %low.field = getelementptr %Span, ptr %spans, i64 %other, i32 0
  %high.field = getelementptr %Span, ptr %spans, i64 %other, i32 1
  %is.own = icmp eq i64 %other, %index
  br i1 %is.own, label %note, label %body

body:
  %other.low = load i64, ptr %low.field
  %other.high = load i64, ptr %high.field
  %starts.before = icmp ult i64 %low, %other.high
  %ends.after = icmp ult i64 %other.low, %high
  %overlaps = and i1 %starts.before, %ends.after
  %flag = zext i1 %overlaps to i64
  %bit = shl i64 %flag, %other
  %new.found = or i64 %found, %bit
  %following = add i64 %other, 1
  br label %next

note:
  store i64 %low, ptr %low.field
  store i64 %high, ptr %high.field
  ret i64 %found
}

define internal void @copy_extents(ptr %target, ptr %view, i64 %rank) #1 {
  %sizes.field = getelementptr %DLTensor, ptr %view, i32 0, i32 5
  %sizes = load ptr, ptr %sizes.field
  call void @copy_words(ptr %target, ptr %sizes, i64 %rank)
  %strides.field = getelementptr %DLTensor, ptr %view, i32 0, i32 6
  %strides = load ptr, ptr %strides.field
  %second.half = getelementptr i64, ptr %target, i64 %rank
  call void @copy_words(ptr %second.half, ptr %strides, i64 %rank)
  ret void
}

define internal i64 @rank_of(ptr %view) #1 {
  %field = getelementptr %DLTensor, ptr %view, i32 0, i32 3
  %narrow = load i32, ptr %field
  %rank = sext i32 %narrow to i64
  ret i64 %rank
}
