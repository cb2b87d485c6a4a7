// The PTX version is the oldest that can name the target, so that old drivers load it.
// RUN: tenorite compile %s | filecheck --check-prefix=STATED %s
// RUN: tenorite compile --arch sm_75 %s | filecheck --check-prefix=TURING %s
// RUN: tenorite compile --arch sm_120 %s | filecheck --check-prefix=BLACKWELL %s

// STATED: .version 8.0
// STATED-NEXT: .target sm_90a
// STATED-NEXT: .address_size 64
// TURING: .version 6.3
// TURING-NEXT: .target sm_75
// BLACKWELL: .version 8.7
// BLACKWELL-NEXT: .target sm_120
builtin.module attributes {tenorite.target = "sm_90a"} {
  mir.func @empty() attributes {kernel} {
    mir.return
  }
}
