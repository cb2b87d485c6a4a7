; The driver calls of queues.py, which cost several times as much from Python. It continues native.ll.
;
; A plan ends at its field 12, and has other driver functions in fields 9 and 12. Each entry point
; takes handles as ints, and returns 0 if all went well. Otherwise Python repeats the calls, with the
; context made current, and reports any error.

; capture_status(stream) -> int. Field 9 is cuStreamIsCapturing.
define ptr @capture_status(ptr %plan, ptr %args, i64 %count) #0 section ".text.capture_status" {
entry:
  %capture.cell = alloca i32
  %is.current = call i1 @has_context(ptr %plan)
  br i1 %is.current, label %ask, label %done

ask:
  %stream = call ptr @handle_argument(ptr %plan, ptr %args, i64 0)
  store i32 0, ptr %capture.cell
  %release = call ptr @function(ptr %plan, i64 6)
  %thread = call ptr %release()
  %is.capturing = call ptr @function(ptr %plan, i64 9)
  %result = call i32 %is.capturing(ptr %stream, ptr %capture.cell)
  %acquire = call ptr @function(ptr %plan, i64 5)
  call void %acquire(ptr %thread)
  %capture = load i32, ptr %capture.cell
  %either = or i32 %result, %capture
  %widened = sext i32 %either to i64
  br label %done

done:
  %status = phi i64 [ %widened, %ask ], [ -1, %entry ]
  %to.int = call ptr @function(ptr %plan, i64 8)
  %returned = call ptr %to.int(i64 %status)
  ret ptr %returned
}

; order(event, first, second) -> int. Field 9 is cuEventRecord, and field 12 is cuStreamWaitEvent.
define ptr @order(ptr %plan, ptr %args, i64 %count) #0 section ".text.order" {
entry:
  %is.current = call i1 @has_context(ptr %plan)
  br i1 %is.current, label %record, label %done

record:
  %event = call ptr @handle_argument(ptr %plan, ptr %args, i64 0)
  %first = call ptr @handle_argument(ptr %plan, ptr %args, i64 1)
  %second = call ptr @handle_argument(ptr %plan, ptr %args, i64 2)
  %release = call ptr @function(ptr %plan, i64 6)
  %thread = call ptr %release()
  %record.event = call ptr @function(ptr %plan, i64 9)
  %recorded = call i32 %record.event(ptr %event, ptr %first)
  %has.failed = icmp ne i32 %recorded, 0
  br i1 %has.failed, label %resume, label %wait

wait:
  %wait.for.event = call ptr @function(ptr %plan, i64 12)
  %waited = call i32 %wait.for.event(ptr %second, ptr %event, i32 0)
  br label %resume

resume:
  %result = phi i32 [ %recorded, %record ], [ %waited, %wait ]
  %acquire = call ptr @function(ptr %plan, i64 5)
  call void %acquire(ptr %thread)
  %widened = sext i32 %result to i64
  br label %done

done:
  %status = phi i64 [ %widened, %resume ], [ -1, %entry ]
  %to.int = call ptr @function(ptr %plan, i64 8)
  %returned = call ptr %to.int(i64 %status)
  ret ptr %returned
}
