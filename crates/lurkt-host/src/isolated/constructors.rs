//! The functions that the C runtime calls before `main`.

#![allow(unsafe_code, reason = "the linker's symbols")]

/// glibc passes `argc`, `argv` and `envp`. Other C libraries pass nothing, and so expect no use of them.
pub(super) type Constructor = unsafe extern "C" fn(usize, usize, usize);

// GNU ld defines these only in a program. A shared library must load without them.
std::arch::global_asm!(".weak __init_array_start", ".weak __init_array_end");

/// The constructors after `ours`.
///
/// # Safety
///
/// This code must be in the main program, and `ours` in its `.init_array`.
#[inline(never)] // The symbols are weak only in this module's object file.
pub(super) unsafe fn after(ours: *const Constructor) -> &'static [Constructor] {
    unsafe extern "C" {
        static __init_array_start: [Constructor; 0];
        static __init_array_end: [Constructor; 0];
    }
    let start = (&raw const __init_array_start).cast::<Constructor>();
    let len = ((&raw const __init_array_end).addr() - start.addr()) / size_of::<Constructor>();
    let ours = (ours.addr() - start.addr()) / size_of::<Constructor>();
    // SAFETY: the linker puts these two symbols around the array of constructors.
    let all = unsafe { std::slice::from_raw_parts(start, len) };
    &all[ours + 1..]
}

#[test]
fn a_shared_library_from_gnu_ld_has_no_undefined_symbol() {
    let dir = tempfile::tempdir().unwrap();
    let root = "mod constructors;
        #[used]
        #[unsafe(link_section = \".init_array\")]
        static KEPT: extern \"C\" fn() = keep;
        extern \"C\" fn keep() { std::hint::black_box(constructors::after as *const ()); }";
    std::fs::write(dir.path().join("lib.rs"), root).unwrap();
    std::fs::write(
        dir.path().join("constructors.rs"),
        include_str!("constructors.rs"),
    )
    .unwrap();
    let output = std::process::Command::new("rustc")
        .args(["--edition=2024", "--crate-type=cdylib"])
        .args(["-Clink-arg=-fuse-ld=bfd", "-Clink-arg=-Wl,-z,defs"])
        .arg(dir.path().join("lib.rs"))
        .arg("--out-dir")
        .arg(dir.path())
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
