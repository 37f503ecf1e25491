# shellcheck shell=bash
# Sourced from the project's root, after packages.sh: the toolchains of the bindings.

zig_version=0.15.2
zig_home=$PWD/build/zig-$zig_version
# rustup's folder is on the path only in a login shell.
PATH=$zig_home/ziglang:$PATH:${CARGO_HOME:-$HOME/.cargo}/bin

# Debian 12 has a recent Rust under these names.
install_rust() {
    { cargo clippy --version && cargo fmt --version; } &>/dev/null ||
        install_packages cargo-web rustc-web rust-web-clippy rustfmt-web
}

# Zig's makers publish it on PyPI.
install_zig() {
    [[ $(zig version 2>/dev/null) == "${zig_version%.*}".* ]] && return
    install_packages python3-venv
    python3 -m venv "$zig_home/python"
    "$zig_home/python/bin/pip" install --quiet --disable-pip-version-check --no-compile --upgrade \
        --target "$zig_home" "ziglang==$zig_version"
    hash -r
}
