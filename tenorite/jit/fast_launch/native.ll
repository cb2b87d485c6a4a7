; The part of a launch that is quicker in machine code: see sender.py, which packs the `Plan`.
;
; Each entry point is a Python builtin with METH_FASTCALL, whose `self` is a bytes object that holds
; the plan. The code is loaded with no linker. So it has no data, each entry point has its own
; section, and every outside function is reached through the plan.

%Plan = type {
  [32 x i8], ; the header of the bytes object
  ptr,       ;  1 DLPack's dltensor_from_py_object_no_sync
  ptr,       ;  2 the class `bytes`
  ptr,       ;  3 PyBytes_FromStringAndSize
  ptr,       ;  4 PyErr_Clear
  ptr,       ;  5 PyEval_RestoreThread
  ptr,       ;  6 PyEval_SaveThread
  ptr,       ;  7 PyLong_AsVoidPtr
  ptr,       ;  8 PyLong_FromLong
  ptr,       ;  9 cuLaunchKernelEx
  ptr,       ; 10 cuCtxGetCurrent
  i64,       ; 11 the context that must be current, or 0 if any will do
  ptr,       ; 12 the CUfunction
  [7 x i64], ; 13 the CUlaunchConfig
  i64,       ; 14 the size of the parameters, in bytes: a multiple of 8
  i64,       ; 15 the number of parameters
  i64,       ; 16 the number of tensors: at most 64
  ptr,       ; 17 the word that is not 0 once a kernel has failed a check
  %Torch,    ; 18 zeros if the tensors are not checked
  [0 x %Slot]; 19 a slot for each tensor, and then each parameter's offset as an i64
}

; See torch_private.py.
%Torch = type {
  i64, ; 0 the offset of a TensorImpl's dispatch keys
  i64, ; 1 the offset of its dtype
  ptr, ; 2 TensorImpl::requires_grad
  ptr, ; 3 tls_is_dispatch_key_included
  i64, ; 4 the dispatch key of torch.jit.trace
  i64, ; 5 the dispatch key of torch.export
  ptr, ; 6 TorchDispatchModeTLS::stack_len
  i64, ; 7 the offset of a TensorImpl's pointer to its version counter
  i64  ; 8 the offset of the version in that counter
}

%Slot = type {
  i64, ; 0 the offset of the tensor's address in the parameters
  i64, ; 1 its rank; or -1 if only its address is wanted, with no checks
  i64, ; 2 the size of an element
  i64, ; 3 its layout's code
  i64, ; 4 its address modulo 16
  i64, ; 5 a bit for each earlier tensor that it overlaps
  i64, ; 6 its class
  i64, ; 7 its dispatch keys
  i64, ; 8 its dtype
  i64, ; 9 whether it requires a gradient
  i64, ; 10 its DLPack device: the type, and then the id
  i64  ; 11 whether a launch adds one to its version
}

; data, device type, device id, rank, dtype, sizes, strides, byte offset
%DLTensor = type { ptr, i32, i32, i32, i32, ptr, ptr, i64 }

%Span = type { i64, i64 }

; send(grid: bytes, stream: int, parameters: bytes, *tensors) -> int
; It returns the driver's status, or -1 if the call does not fit the plan or a kernel has failed.
; It never raises.
define ptr @send(ptr %plan, ptr %args, i64 %count) #0 section ".text.send" {
entry:
  %config = alloca [7 x i64]
  %spans = alloca [64 x %Span]
  %size.field = getelementptr %Plan, ptr %plan, i32 0, i32 14
  %size = load i64, ptr %size.field
  %total.field = getelementptr %Plan, ptr %plan, i32 0, i32 15
  %total = load i64, ptr %total.field
  %tensors.field = getelementptr %Plan, ptr %plan, i32 0, i32 16
  %tensors = load i64, ptr %tensors.field
  %buffer = alloca i8, i64 %size, align 16
  %pointers = alloca ptr, i64 %total
  %expected = add i64 %tensors, 3
  %has.count = icmp eq i64 %count, %expected
  %failure.field = getelementptr %Plan, ptr %plan, i32 0, i32 17
  %failure.word = load ptr, ptr %failure.field
  %failure = load volatile i64, ptr %failure.word
  %is.healthy = icmp eq i64 %failure, 0
  %torch = getelementptr %Plan, ptr %plan, i32 0, i32 18
  %is.untraced = call i1 @is_untraced(ptr %torch)
  %is.usual = and i1 %is.healthy, %is.untraced
  %may.start = and i1 %has.count, %is.usual
  br i1 %may.start, label %read, label %decline

read:
  %grid = call ptr @bytes_argument(ptr %plan, ptr %args, i64 0, i64 12)
  %parameters = call ptr @bytes_argument(ptr %plan, ptr %args, i64 2, i64 %size)
  %has.grid = icmp ne ptr %grid, null
  %has.parameters = icmp ne ptr %parameters, null
  %has.both = and i1 %has.grid, %has.parameters
  br i1 %has.both, label %copy, label %decline

copy:
  %words = lshr i64 %size, 3
  call void @copy_words(ptr %buffer, ptr %parameters, i64 %words)
  br label %next.tensor

next.tensor:
  %index = phi i64 [ 0, %copy ], [ %following, %version ]
  %slot = getelementptr %Plan, ptr %plan, i32 0, i32 19, i64 %index
  %is.last = icmp eq i64 %index, %tensors
  br i1 %is.last, label %next.pointer, label %tensor

tensor:
  %position = add i64 %index, 3
  %argument = getelementptr ptr, ptr %args, i64 %position
  %object = load ptr, ptr %argument
  %fits = call i1 @place(ptr %plan, ptr %slot, ptr %object, ptr %buffer, ptr %spans, i64 %index)
  br i1 %fits, label %version, label %decline

version:
  %has.version = call i1 @bump_version(ptr %torch, ptr %slot, ptr %object, i32 0)
  %following = add i64 %index, 1
  br i1 %has.version, label %next.tensor, label %decline

next.pointer: ; %slot is now past the last slot, where the offsets are
  %number = phi i64 [ 0, %next.tensor ], [ %next.number, %pointer ]
  %has.all = icmp eq i64 %number, %total
  br i1 %has.all, label %configure, label %pointer

pointer:
  %offset.item = getelementptr i64, ptr %slot, i64 %number
  %offset = load i64, ptr %offset.item
  %parameter = getelementptr i8, ptr %buffer, i64 %offset
  %pointer.item = getelementptr ptr, ptr %pointers, i64 %number
  store ptr %parameter, ptr %pointer.item
  %next.number = add i64 %number, 1
  br label %next.pointer

configure:
  %template = getelementptr %Plan, ptr %plan, i32 0, i32 13
  call void @copy_words(ptr %config, ptr %template, i64 7)
  %sizes = load i96, ptr %grid, align 4
  store i96 %sizes, ptr %config, align 4
  %stream = call ptr @handle_argument(ptr %plan, ptr %args, i64 1)
  %stream.field = getelementptr i8, ptr %config, i64 32
  store ptr %stream, ptr %stream.field
  %is.current = call i1 @has_context(ptr %plan)
  br i1 %is.current, label %launch, label %decline

launch: ; the driver waits if its queue is full, so other threads must be able to run
  %has.none = icmp eq i64 %total, 0
  %passed = select i1 %has.none, ptr null, ptr %pointers
  %kernel = call ptr @function(ptr %plan, i64 12)
  %release = call ptr @function(ptr %plan, i64 6)
  %thread = call ptr %release()
  %driver = call ptr @function(ptr %plan, i64 9)
  %result = call i32 %driver(ptr %config, ptr %kernel, ptr %passed, ptr null)
  %acquire = call ptr @function(ptr %plan, i64 5)
  call void %acquire(ptr %thread)
  %widened = sext i32 %result to i64
  %has.failed = icmp ne i32 %result, 0
  br i1 %has.failed, label %done, label %next.bump

next.bump:
  %bumped = phi i64 [ 0, %launch ], [ %next.bumped, %bump ]
  %has.bumped.all = icmp eq i64 %bumped, %tensors
  br i1 %has.bumped.all, label %done, label %bump

bump:
  %bumped.slot = getelementptr %Plan, ptr %plan, i32 0, i32 19, i64 %bumped
  %bumped.position = add i64 %bumped, 3
  %bumped.argument = getelementptr ptr, ptr %args, i64 %bumped.position
  %bumped.object = load ptr, ptr %bumped.argument
  call i1 @bump_version(ptr %torch, ptr %bumped.slot, ptr %bumped.object, i32 1)
  %next.bumped = add i64 %bumped, 1
  br label %next.bump

decline:
  %clear = call ptr @function(ptr %plan, i64 4)
  call void %clear()
  br label %done

done:
  %status = phi i64 [ %widened, %launch ], [ 0, %next.bump ], [ -1, %decline ]
  %to.int = call ptr @function(ptr %plan, i64 8)
  %returned = call ptr %to.int(i64 %status)
  ret ptr %returned
}

define internal i1 @has_context(ptr %plan) #1 {
entry:
  %current.cell = alloca i64
  %wanted.field = getelementptr %Plan, ptr %plan, i32 0, i32 11
  %wanted = load i64, ptr %wanted.field
  %takes.any = icmp eq i64 %wanted, 0
  br i1 %takes.any, label %yes, label %ask

ask:
  store i64 0, ptr %current.cell
  %get = call ptr @function(ptr %plan, i64 10)
  %status = call i32 %get(ptr %current.cell)
  %current = load i64, ptr %current.cell
  %is.same = icmp eq i64 %current, %wanted
  ret i1 %is.same

yes:
  ret i1 true
}

; Return the contents of an argument, or null if it is not a bytes object of this length.
define internal ptr @bytes_argument(ptr %plan, ptr %args, i64 %position, i64 %expected) #1 {
entry:
  %argument = getelementptr ptr, ptr %args, i64 %position
  %object = load ptr, ptr %argument
  %class.field = getelementptr ptr, ptr %object, i64 1
  %class = load ptr, ptr %class.field
  %bytes = call ptr @function(ptr %plan, i64 2)
  %is.bytes = icmp eq ptr %class, %bytes
  br i1 %is.bytes, label %open, label %no

open:
  %length = call i64 @word(ptr %object, i64 2)
  %has.length = icmp eq i64 %length, %expected
  %contents = getelementptr i8, ptr %object, i64 32
  %result = select i1 %has.length, ptr %contents, ptr null
  ret ptr %result

no:
  ret ptr null
}

define internal ptr @handle_argument(ptr %plan, ptr %args, i64 %position) #1 {
  %argument = getelementptr ptr, ptr %args, i64 %position
  %object = load ptr, ptr %argument
  %as.pointer = call ptr @function(ptr %plan, i64 7)
  %handle = call ptr %as.pointer(ptr %object)
  ret ptr %handle
}

define internal void @copy_words(ptr %target, ptr %source, i64 %count) #1 {
entry:
  br label %next

next:
  %index = phi i64 [ 0, %entry ], [ %following, %body ]
  %is.over = icmp eq i64 %index, %count
  br i1 %is.over, label %done, label %body

body:
  %value = call i64 @word(ptr %source, i64 %index)
  %item = getelementptr i64, ptr %target, i64 %index
  store i64 %value, ptr %item
  %following = add i64 %index, 1
  br label %next

done:
  ret void
}

; Return the pointer in one of the plan's fields, which are numbered as in `%Plan`.
define internal ptr @function(ptr %plan, i64 %number) #1 {
  %index = add i64 %number, 3
  %field = getelementptr ptr, ptr %plan, i64 %index
  %pointer = load ptr, ptr %field
  ret ptr %pointer
}

define internal i64 @word(ptr %words, i64 %index) #1 {
  %item = getelementptr i64, ptr %words, i64 %index
  %value = load i64, ptr %item
  ret i64 %value
}

; A call of memcpy, or a jump table, would need a linker.
attributes #0 = { nounwind "no-builtins" "no-jump-tables"="true" "probe-stack"="inline-asm" }
attributes #1 = { alwaysinline nounwind "no-builtins" "no-jump-tables"="true" }
