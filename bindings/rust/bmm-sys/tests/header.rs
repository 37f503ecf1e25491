//! Restates this crate's declarations in C, and has the C compiler compare them with `<bmm/bmm.h>`.
//! The header is the one in `BMM_INCLUDE_DIR`, or else this repository's.

use bmm_sys::*;
use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};
use std::{env, fs};

const TYPES: &str = include_str!("../src/lib.rs");
const FUNCTIONS: &str = include_str!("../src/functions.rs");

const PRELUDE: &str = "#include <bmm/bmm.h>
typedef int32_t i32; typedef int64_t i64; typedef uint32_t u32; typedef uint64_t u64; typedef size_t usize;
typedef float f32; typedef double f64; typedef char c_char; typedef void c_void;
typedef struct DLManagedTensorVersioned DLManagedTensorVersioned;
";

fn include_folder() -> String {
    env::var("BMM_INCLUDE_DIR").unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/../../../include").into())
}

fn compiles(source: &str) -> Result<(), String> {
    let mut compiler = Command::new("cc")
        .args(["-std=gnu11", "-Werror", "-fsyntax-only", "-I", &include_folder(), "-xc", "-"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("this test needs a C compiler named cc");
    write!(compiler.stdin.take().unwrap(), "{PRELUDE}{source}").unwrap();
    let output = compiler.wait_with_output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
}

fn c_type(rust: &str) -> String {
    let rust = rust.trim();
    if let Some(target) = rust.strip_prefix("*const ") {
        format!("{} const*", c_type(target))
    } else if let Some(target) = rust.strip_prefix("*mut ") {
        format!("{}*", c_type(target))
    } else if let Some((element, length)) = rust.strip_prefix('[').and_then(|array| array.split_once("; ")) {
        format!("{element}[{length}")
    } else {
        rust.to_owned()
    }
}

fn c_parameters(rust: &str) -> String {
    let types: Vec<_> = rust.split(',').map(|each| c_type(each.rsplit(':').next().unwrap())).collect();
    if rust.is_empty() { "void".into() } else { types.join(", ") }
}

/// What follows each `opening`, up to the next semicolon.
fn items<'a>(source: &'a str, opening: &'a str) -> impl Iterator<Item = &'a str> {
    source.split(opening).skip(1).map(|rest| rest.split_once(';').unwrap().0)
}

fn declarations(types: &str, functions: &str) -> String {
    let mut c = String::new();
    for alias in items(types, "pub type ") {
        let (name, target) = alias.split_once(" = ").unwrap();
        c += &match target.split_once("fn(") {
            Some((_, rest)) => {
                format!("typedef void (*{name})({});\n", c_parameters(rest.trim_end_matches(")>")))
            }
            None => format!("typedef {target} {name};\n"),
        };
    }
    for constant in items(types, "pub const ") {
        let (name, value) = (constant.split_once(':').unwrap().0, constant.split_once('=').unwrap().1);
        c += &format!("_Static_assert({name} == ({value}), \"{name}\");\n");
    }
    for function in items(functions, "pub fn ") {
        let (name, rest) = function.split_once('(').unwrap();
        let (parameters, result) = rest.split_once(')').unwrap();
        let result = result.strip_prefix(" -> ").map_or("void".into(), c_type);
        c += &format!(
            "_Static_assert(sizeof &{name}, \"\"); {result} {name}({});\n",
            c_parameters(parameters)
        );
    }
    c
}

#[test]
fn constants_and_functions_match() {
    compiles(&declarations(TYPES, FUNCTIONS)).unwrap_or_else(|errors| panic!("{errors}"));
}

#[test]
fn a_wrong_declaration_is_noticed() {
    assert!(compiles(&declarations(&TYPES.replace("= 112", "= 114"), FUNCTIONS)).is_err());
    assert!(compiles(&declarations(TYPES, &FUNCTIONS.replace("seed: u64", "seed: u32"))).is_err());
}

#[test]
fn nothing_in_the_header_is_missing() {
    let header = fs::read_to_string(include_folder() + "/bmm/bmm.h").unwrap();
    let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
    let mut found = 0;
    for (start, _) in header.match_indices("bmm_").chain(header.match_indices("BMM_")) {
        let (name, rest) = header[start..].split_at(header[start..].find(is_separator).unwrap());
        if rest.starts_with('(') {
            assert!(FUNCTIONS.contains(&format!("pub fn {name}(")), "{name} is not declared");
            found += 1;
        } else if rest.starts_with(" = ") {
            assert!(TYPES.contains(&format!("pub const {name}:")), "{name} is not declared");
        }
    }
    assert!(found >= items(FUNCTIONS, "pub fn ").count());
}

/// The pattern makes the compiler insist on every field.
macro_rules! layout {
    ($name:ident { $($field:ident),* }) => {{
        let _ = |$name { $($field: _),* }: $name| ();
        let name = stringify!($name);
        let mut c = format!(
            "_Static_assert(sizeof({name}) == {} && _Alignof({name}) == {}, \"{name}\");\n",
            size_of::<$name>(),
            align_of::<$name>()
        );
        let body = TYPES.split_once(&format!("pub struct {name} ")).unwrap().1;
        for (field, offset) in [$((stringify!($field), offset_of!($name, $field))),*] {
            let declared = body.split_once(&format!("pub {field}:")).unwrap().1.split_once(',').unwrap().0;
            c += &format!(
                "_Static_assert(offsetof({name}, {field}) == {offset} &&
                 __builtin_types_compatible_p(__typeof__((({name}*)0)->{field}), {}), \"{field}\");\n",
                c_type(declared)
            );
        }
        c
    }};
}

#[test]
fn layouts_match() {
    let c = [
        layout! {bmm_context_options {
            struct_size, tuning_file, threads, precision, batch_invariant, pointer_checks, autotune,
            parallel_for, parallel_user
        }},
        layout! {bmm_matmul_options {
            struct_size, kernel, split_k, precision, batch_invariant, activation, flags, alpha_imag,
            beta_imag, addend, bias, scale_a, scale_b, scale_c, block_a, block_b
        }},
        layout! {bmm_pack_options { struct_size, format, flags, k, block, scale, zero }},
        layout! {bmm_gemm_group {
            trans_a, trans_b, m, n, k, lda, ldb, ldc, count, alpha, beta, alpha_imag, beta_imag
        }},
    ];
    compiles(&(declarations(TYPES, "") + &c.concat())).unwrap_or_else(|errors| panic!("{errors}"));
}

#[test]
fn the_library_links_and_has_this_version() {
    assert_eq!(
        format!("{BMM_VERSION_MAJOR}.{BMM_VERSION_MINOR}.{BMM_VERSION_PATCH}"),
        env!("CARGO_PKG_VERSION")
    );
    assert!(unsafe { bmm_version() } >= BMM_VERSION);
}
