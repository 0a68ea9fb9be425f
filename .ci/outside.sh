# Sourced by the checks that install the product as a user would.
#
# It copies the checkout to $work/checkout, outside this one, and goes there. Builds use the dev
# profile and this checkout's target folder.

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
CARGO_TARGET_DIR=$(cd "$root" && realpath -m "${CARGO_TARGET_DIR:-target}")
work=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -rf "$work"' EXIT
export CARGO_TARGET_DIR CARGO_INSTALL_ROOT=$work PATH=$work/bin:$PATH

# With the files' times, so that Cargo takes what it has compiled as current.
mkdir "$work/checkout"
git -C "$root" ls-files -z --cached --others --exclude-standard |
    (cd "$root" && xargs -0 cp --parents --preserve --target-directory "$work/checkout")
cd "$work/checkout"

cargo metadata --no-deps --format-version 1 | python3 .ci/every_feature.py "$work/every-feature"

# Gives the package in folder $1 the features of the whole workspace, so that DataFusion is not
# compiled again for it.
share_dependencies() {
    cargo add --quiet --manifest-path "$1/Cargo.toml" --path "$work/every-feature"
}

cargo() {
    if [[ $1 == install ]]; then
        command cargo "$@" --debug
    else
        command cargo "$@"
    fi
}

# Prints block $2, counted from 1, of the shell commands on page $1 of the manual.
commands() {
    awk -v wanted="$2" '/^```/ { inside = ($0 == "```sh" && ++seen == wanted); next } inside' "docs/$1" | grep .
}

run_commands() {
    local block
    block=$(commands "$@")
    eval "$block"
}
