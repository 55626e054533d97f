// RUN: ipu-opt %s --split-input-file --pass-pipeline=mid-bufferize,mid-expand-moves | filecheck %s

// From two rows a tile to two columns a tile. Each tile sends the other half of each row, and copies its own half.
// CHECK-LABEL: func.func @main
// CHECK:       low.exchange "m"(%y, %x) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words)
// CHECK-DAG:     [{{.}}, 0, 1, 8, 1, 0, 0, 2]
// CHECK-DAG:     [{{.}}, 0, 1, 24, 1, 0, 8, 2]
// CHECK-DAG:     [{{.}}, 1, 1, 0, 0, 0, 16, 2]
// CHECK-DAG:     [{{.}}, 1, 1, 16, 0, 0, 24, 2]
// CHECK:       low.copy "m" %y = %x itemsize 4
// CHECK-NEXT:    [0, 0, 0, 2, 4, 4, 2, 16, 8, 1, 0, 0, 1, 0, 0]
// CHECK-NEXT:    [1, 8, 16, 2, 4, 4, 2, 16, 8, 1, 0, 0, 1, 0, 0]>
// CHECK-NEXT:  low.bind %y output
func.func @main() {
  %x = mid.input "x" <[4, 4]> : !mid.tensor<4x4xf32, grid [d0 2]>
  %y = mid.move "m" %x : !mid.tensor<4x4xf32, grid [d1 2]>
  mid.output "y" %y
  func.return
}

// -----

// Replicas are one multicast, and the zeros of a pad are filled in first.
// CHECK-LABEL: func.func @main
// CHECK:       low.fill "m" %y <(tile, offset, bytes)
// CHECK-NEXT:    [1, 0, 24]
// CHECK-NEXT:    [2, 0, 24]>
// CHECK-NEXT:  low.exchange "m"(%y, %x)
// CHECK-NEXT:    [0, 0, 1, 0, 1, 0, 8, 4]
// CHECK-NEXT:    [0, 0, 1, 0, 2, 0, 8, 4]>
// CHECK-NEXT:  low.bind %y output
func.func @main() {
  %x = mid.input "x" <[4]> : !mid.tensor<4xf32>
  %y = mid.move "m" %x<pad [2] [0]> : !mid.tensor<6xf32, grid [replica 2], at 1>
  mid.output "y" %y
  func.return
}

// -----

// Halves of words cannot travel, so a transposition of f16 goes through a staging buffer, in one transfer.
// CHECK-LABEL: func.func @main
// CHECK:       %[[STAGING:\w+]] = low.buffer "m.staging" 32 bytes
// CHECK:       low.exchange "m"({{.*}}%[[STAGING]]{{.*}}) <({{.*}}) [0, 0, {{.}}, 0, 1, {{.}}, 0, 8]>
func.func @main() {
  %x = mid.input "x" <[4, 4]> : !mid.tensor<4x4xf16>
  %y = mid.move "m" %x<transpose [1, 0]> : !mid.tensor<4x4xf16, at 1>
  mid.output "y" %y
  func.return
}
