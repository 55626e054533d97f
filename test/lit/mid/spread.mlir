// RUN: ipu-opt %s --pass-pipeline='configure{tiles=8},mid-spread-parameters' | filecheck %s

// A parameter that a kernel reads where it lies must stay. The two that are multicast make way for it and each other.
// CHECK:      %used = {{.*}} : !mid.tensor<512xf16>
// CHECK-NEXT: %a = {{.*}} : !mid.tensor<512xf16, grid [share 2], at 1>
// CHECK-NEXT: %b = {{.*}} : !mid.tensor<512xf16, grid [share 2], at 3>
func.func @main() {
  %used = mid.parameter "used" <"['seeded','f16',[512],0,0,1]"> : !mid.tensor<512xf16>
  %a = mid.parameter "a" <"['seeded','f16',[512],1,0,1]"> : !mid.tensor<512xf16, grid [share 2]>
  %b = mid.parameter "b" <"['seeded','f16',[512],2,0,1]"> : !mid.tensor<512xf16, grid [share 2]>
  %all_a = mid.move "a" %a : !mid.tensor<512xf16, grid [replica 8]>
  %all_b = mid.move "b" %b : !mid.tensor<512xf16, grid [replica 8]>
  %y = mid.compute "sum" "pointwise"(%used, %all_a, %all_b) {expression = "add.f16($0, add.f16($1, $2))"} : !mid.tensor<512xf16>
  mid.output "y" %y
  func.return
}
