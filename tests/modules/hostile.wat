;; The first letter of an operation chooses how it misbehaves. Each writes first, so that there is something to undo.
(module
  (import "quorate_v1" "input" (func $input (param i32 i32) (result i32)))
  (import "quorate_v1" "output" (func $output (param i32 i32)))
  (import "quorate_v1" "get" (func $get (param i32 i32 i32 i32) (result i32)))
  (import "quorate_v1" "put" (func $put (param i32 i32 i32 i32)))
  (import "quorate_v1" "next" (func $next (param i32 i32 i32 i32) (result i32)))
  (import "quorate_v1" "sha256" (func $sha256 (param i32 i32 i32)))
  (memory 1)
  (table 1 funcref)
  (func $recurse (call $recurse))
  (func $is (param $letter i32) (result i32) (i32.eq (i32.load8_u (i32.const 0)) (local.get $letter)))
  (func $count (result i32)
    (i32.store (i32.const 8) (i32.add (i32.load (i32.const 8)) (i32.const 1)))
    (i32.const 8))
  (func (export "call")
    (drop (call $input (i32.const 0) (i32.const 1)))
    (call $put (i32.const 0) (i32.const 1) (i32.const 0) (i32.const 1))
    ;; loop
    (if (call $is (i32.const 0x6c)) (then (loop (br 0))))
    ;; recursion
    (if (call $is (i32.const 0x72)) (then (call $recurse)))
    ;; memory
    (if (call $is (i32.const 0x6d)) (then (loop (drop (memory.grow (i32.const 1))) (br 0))))
    ;; fill
    (if (call $is (i32.const 0x66)) (then (loop (memory.fill (i32.const 0) (i32.const 1) (i32.const 65536)) (br 0))))
    ;; output
    (if (call $is (i32.const 0x6f)) (then (loop (call $output (i32.const 0) (i32.const 65536)) (br 0))))
    ;; writes
    (if (call $is (i32.const 0x77))
      (then (loop (call $put (call $count) (i32.const 4) (i32.const 0) (i32.const 1)) (br 0))))
    ;; gets
    (if (call $is (i32.const 0x67))
      (then (loop (drop (call $get (call $count) (i32.const 4) (i32.const 0) (i32.const 0))) (br 0))))
    ;; scans
    (if (call $is (i32.const 0x73))
      (then (loop (drop (call $next (call $count) (i32.const 4) (i32.const 0) (i32.const 0))) (br 0))))
    ;; hashes
    (if (call $is (i32.const 0x68)) (then (loop (call $sha256 (i32.const 0) (i32.const 32) (i32.const 0)) (br 0))))
    ;; table
    (if (call $is (i32.const 0x74)) (then (call_indirect (i32.const -1))))))
