# shellcheck shell=bash
# Builds the last release from the repository's history. Source it after tests/peers.sh.

released_commit=83fb08618c937074af995aae3cbf689678bc1c5b

# STACKFLEET_TEST_RELEASED may name a binary of that commit, and then nothing is built.
build_released() {
    local place=${tools:?}/released-$released_commit
    if [[ -z ${STACKFLEET_TEST_RELEASED:-} && ! -x $place/stackfleet ]]; then
        if ! git cat-file -e "$released_commit^{commit}" 2>/dev/null; then
            echo "this clone lacks the released commit: run git fetch --unshallow, or set STACKFLEET_TEST_RELEASED" >&2
            exit 1
        fi
        mkdir -p "$place/source"
        git archive "$released_commit" | tar --extract --directory "$place/source"
        (cd "$place/source" && CARGO_INCREMENTAL=0 cargo build --locked --bin stackfleet --target-dir target)
        # Only the binary is kept, because what it was built from takes gigabytes.
        mv "$place/source/target/debug/stackfleet" "$place/stackfleet"
        rm -rf "$place/source"
    fi
    STACKFLEET_TEST_RELEASED=$(realpath "${STACKFLEET_TEST_RELEASED:-$place/stackfleet}")
    export STACKFLEET_TEST_RELEASED
}
