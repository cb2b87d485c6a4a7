# RUN: tenorite pipeline %s | filecheck %s
import tenorite as tn


def négatif(é):
    return (é + é) * -é


@tn.kernel
def located(a: tn.Array[tn.f32]):
    a[0] = négatif(a[1])


# Columns count characters, not bytes.
# CHECK-LABEL: ===== mir =====
# CHECK-DAG: mir.neg {{.*}} loc("{{.*}}locations.py":6:22)
# CHECK-DAG: mir.read {{.*}} loc("{{.*}}locations.py":11:20)
# CHECK-DAG: mir.call {{.*}} loc("{{.*}}locations.py":11:12)
# CHECK-LABEL: ===== opt =====
# CHECK: mir.neg {{.*}} loc(callsite("{{.*}}locations.py":6:22 at "{{.*}}locations.py":11:12))
# CHECK-LABEL: ===== llvm =====
# CHECK: llvm.load {{.*}} -> f32 loc("{{.*}}locations.py":11:20)
# CHECK: llvm.fneg {{.*}} loc(callsite("{{.*}}locations.py":6:22 at "{{.*}}locations.py":11:12))
