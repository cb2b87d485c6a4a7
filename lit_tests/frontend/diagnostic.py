# RUN: not tenorite compile %s 2>&1 | filecheck --strict-whitespace %s
import tenorite as tn


def helper(x):
    # CHECK:CompileError: {{.*}}diagnostic.py:[[# @LINE + 4]]:16:
    # CHECK-SAME:missing
    # CHECK-NEXT:{{^}}    return x + missing
    # CHECK-NEXT:{{^}}               ^^^^^^^{{$}}
    return x + missing


@tn.kernel
def caller(a: tn.Array[tn.f32]):
    # CHECK-NEXT:{{^}}  called from {{.*}}diagnostic.py:[[# @LINE + 3]]:12
    # CHECK-NEXT:{{^}}    a[0] = helper(a[0])
    # CHECK-NEXT:{{^}}           ^^^^^^^^^^^^{{$}}
    a[0] = helper(a[0])
