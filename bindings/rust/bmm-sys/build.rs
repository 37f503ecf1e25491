//! Finds the installed libbmm: in `BMM_LIB_DIR` if that is set, and otherwise through pkg-config.

use std::{env, path::Path, process::Command};

fn library_folder() -> Result<String, String> {
    if let Some(folder) = env::var_os("BMM_LIB_DIR") {
        let path = Path::new(&folder);
        return match path.to_str() {
            Some(text) if path.is_absolute() && path.join("libbmm.so").exists() => Ok(text.to_owned()),
            _ => {
                Err(format!("BMM_LIB_DIR is {path:?}, but must be an absolute UTF-8 path that has libbmm.so"))
            }
        };
    }
    let advice = "install libbmm, and set PKG_CONFIG_PATH or BMM_LIB_DIR if it is not in a standard place";
    let output = Command::new(env::var_os("PKG_CONFIG").unwrap_or_else(|| "pkg-config".into()))
        .args(["--print-errors", "--variable=libdir", concat!("bmm >= ", env!("CARGO_PKG_VERSION"))])
        .output()
        .map_err(|error| format!("cannot run pkg-config ({error}): install it, or set BMM_LIB_DIR"))?;
    if !output.status.success() {
        return Err(format!("{}{advice}", String::from_utf8_lossy(&output.stderr)));
    }
    // pkg-config escapes spaces.
    Ok(String::from_utf8_lossy(&output.stdout).trim().replace("\\ ", " "))
}

fn main() {
    for variable in ["BMM_LIB_DIR", "PKG_CONFIG", "PKG_CONFIG_PATH", "PKG_CONFIG_LIBDIR", "DOCS_RS"] {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    if env::var_os("DOCS_RS").is_some() {
        return; // documentation links nothing
    }
    match library_folder() {
        Ok(folder) => {
            println!("cargo::rustc-link-search=native={folder}");
            println!("cargo::rustc-link-lib=dylib=bmm");
            println!("cargo::metadata=libdir={folder}");
        }
        Err(message) => message.lines().for_each(|line| println!("cargo::error={line}")),
    }
}
