// The pass runs twice, since it must not poll twice.
// RUN: tenorite opt -p insert-polls,insert-polls --no-locations %s | filecheck %s

// CHECK-LABEL: @spins
// CHECK: ^wait:
// CHECK-NEXT: mir.poll
// CHECK-NEXT: mir.atomic "load"
mir.func @spins(%flag: !mir.array<si64>, %want: si64, %ok: i1) attributes {kernel} {
  mir.assert %ok, "ValueError", "not ok"
  mir.br ^wait
^wait:
  %seen = mir.atomic "load" "acquire" "device" %flag[] : !mir.array<si64> -> si64
  %ready = mir.cmp "eq" %seen, %want : si64, si64
  mir.cond_br %ready, ^done, ^wait
^done:
  mir.return
}

// CHECK-LABEL: @cannot_fail
// CHECK: ^wait:
// CHECK-NEXT: mir.atomic "load"
mir.func @cannot_fail(%flag: !mir.array<si64>, %want: si64) attributes {kernel} {
  mir.br ^wait
^wait:
  %seen = mir.atomic "load" "acquire" "device" %flag[] : !mir.array<si64> -> si64
  %ready = mir.cmp "eq" %seen, %want : si64, si64
  mir.cond_br %ready, ^done, ^wait
^done:
  mir.return
}

// A counted loop ends whatever the other threads do.
// CHECK-LABEL: @counts
// CHECK: ^head(%i: si64):
// CHECK-NEXT: mir.barrier
mir.func @counts(%step: si64, %end: si64, %ok: i1) attributes {kernel} {
  mir.assert %ok, "ValueError", "not ok"
  mir.br ^head(%step : si64)
^head(%i: si64):
  mir.barrier
  %next = mir.add %i, %step : si64
  %more = mir.cmp "lt" %next, %end : si64, si64
  mir.cond_br %more, ^head(%next : si64), ^done
^done:
  mir.return
}

// CHECK-LABEL: @waits_through_a_barrier
// CHECK: ^head:
// CHECK-NEXT: mir.poll
mir.func @waits_through_a_barrier(%busy: !mir.array<i1>, %ok: i1) attributes {kernel} {
  mir.assert %ok, "ValueError", "not ok"
  mir.br ^head
^head:
  mir.barrier
  %more = mir.read %busy[] : !mir.array<i1> -> i1
  mir.cond_br %more, ^head, ^done
^done:
  mir.return
}
