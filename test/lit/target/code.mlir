// RUN: ipu-opt %s --split-input-file --verify-diagnostics --pass-pipeline=target-predict | filecheck %s

// CHECK:      %[[TEXT:.+]] = target.unit "text" [
// CHECK-NEXT:   ".globl f",
// CHECK-NEXT:   "f: br $m10"]
// CHECK-NEXT: %[[OBJECT:.+]] = target.unit "object" elf "7f454c46"
// CHECK-NEXT: target.kernel "f" in %[[TEXT]], %[[OBJECT]]
func.func @main() attributes {version = 2} {
  %text = target.unit "text" [".globl f", "f: br $m10"]
  %object = target.unit "object" elf "7f454c46"
  %f = target.kernel "f" in %text, %object
  func.return
}

// -----

func.func @main() attributes {version = 2} {
  // expected-error @+1 {{expected units of code, or a specialisation}}
  %f = target.kernel "f"
  func.return
}

// -----

func.func @main() attributes {version = 2} {
  %text = target.unit "text" [""]
  // expected-error @+1 {{expected either units of code or a size}}
  %f = target.kernel "f" 8 bytes in %text
  func.return
}

// -----

func.func @main() attributes {version = 2} {
  // expected-error @+1 {{expected a size in bytes exactly if the function has no 'version' above 1}}
  %f = target.kernel "f" 8 bytes
  func.return
}

// -----

func.func @main() attributes {version = 2} {
  // expected-error @+1 {{expected an object file in hexadecimal}}
  %object = target.unit "object" elf "7f4"
  func.return
}

// -----

// expected-error @+1 {{the target IR has version 3, and this release reads 1 to 2}}
func.func @main() attributes {version = 3} {
  func.return
}
